/* `setjmp` and `longjmp`. glibc's buffer is larger than the 256 bytes of bionic's. */
#include "layer.h"

struct jump {
    /* In the order of the assembly below. */
    char registers[176];
    uint32_t mask[2];
    int has_mask;
};

/* `sigsetjmp` ends here, so this gives its first result. */
__attribute__((used)) int save_mask(struct jump *jump, int has_mask) {
    jump->has_mask = has_mask;
    if (has_mask) bionic_pthread_sigmask64(SIG_BLOCK, NULL, jump->mask);
    return 0;
}

#define FUNCTION(name) ".globl " name "\n.hidden " name "\n.type " name ", %function\n" name ":\n"

#ifdef __arm__
#ifdef __thumb__
#define OWN_MODE ".thumb\n"
#else
#define OWN_MODE ".arm\n"
#endif
__asm__(".text\n.balign 4\n" OWN_MODE
        FUNCTION("bionic_setjmp")
        "  mov r1, #1\n"
        "  b bionic_sigsetjmp\n"
        FUNCTION("bionic__setjmp")
        "  mov r1, #0\n"
        FUNCTION("bionic_sigsetjmp")
        "  mov r2, sp\n"
        "  mov r3, r0\n"
        "  stm r3!, {r2, r4-r11, lr}\n"
        "  vstm r3, {d8-d15}\n"
        "  b save_mask\n"
        FUNCTION("restore_registers")
        "  ldm r0!, {r2, r4-r11, lr}\n"
        "  vldm r0, {d8-d15}\n"
        "  mov sp, r2\n"
        "  mov r0, r1\n"
        "  bx lr\n");
#else
__asm__(".macro each_saved op\n"
        "  \\op x19, x20, [x0, 0]; \\op x21, x22, [x0, 16]; \\op x23, x24, [x0, 32]; \\op x25, x26, [x0, 48]\n"
        "  \\op x27, x28, [x0, 64]; \\op x29, x30, [x0, 80]; \\op x2, x3, [x0, 96]\n"
        "  \\op d8, d9, [x0, 112]; \\op d10, d11, [x0, 128]; \\op d12, d13, [x0, 144]; \\op d14, d15, [x0, 160]\n"
        ".endm\n"
        ".text\n"
        FUNCTION("bionic_setjmp")
        "  mov w1, 1\n"
        "  b bionic_sigsetjmp\n"
        FUNCTION("bionic__setjmp")
        "  mov w1, 0\n"
        FUNCTION("bionic_sigsetjmp")
        "  mov x2, sp\n"
        "  each_saved stp\n"
        "  b save_mask\n"
        FUNCTION("restore_registers")
        "  each_saved ldp\n"
        "  mov sp, x2\n"
        "  mov w0, w1\n"
        "  ret\n");
#endif
__attribute__((visibility("hidden"))) _Noreturn void restore_registers(const struct jump *jump, int result);

_Noreturn void bionic_siglongjmp(const struct jump *jump, int result) {
    if (jump->has_mask) bionic_pthread_sigmask64(SIG_SETMASK, jump->mask, NULL);
    restore_registers(jump, result ? result : 1);
}
