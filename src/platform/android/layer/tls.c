/* ELF's thread-local storage. A library's is allocated when a thread first uses it; a program's lies in host.c's. */
#include "layer.h"

#include <limits.h>
#include <malloc.h>
#include <sys/mman.h>

#define MOST_MODULES 32

struct tls_index {
    size_t module, offset;
};

static const struct image *tls_modules[MOST_MODULES];
/* Module 0 stands for none. */
static size_t tls_module_count = 1;
static pthread_key_t tls_key;
__attribute__((used)) PER_THREAD char *tls_blocks[MOST_MODULES];

uintptr_t program_tls_offset(const struct image *program) {
    return align_up(2 * sizeof(void *), program->tls->p_align ? program->tls->p_align : 1);
}

/* It asks for every round of destructors that there is, to outlast the program's. */
static void free_tls_blocks(void *round) {
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS && pthread_setspecific(tls_key, (char *)round + 1) == 0) return;
    for (size_t module = 1; module < tls_module_count; module++) {
        if (!tls_modules[module]->is_program) free(tls_blocks[module]);
        tls_blocks[module] = NULL;
    }
}

static int find_host_template(struct dl_phdr_info *host, size_t size, void *template) {
    (void)size;
    for (int index = 0; index < host->dlpi_phnum; index++) {
        if (host->dlpi_phdr[index].p_type == PT_TLS) *(uintptr_t *)template = host->dlpi_addr + host->dlpi_phdr[index].p_vaddr;
    }
    return 1;
}

/* glibc copies host.c's template for each new thread, so the program's goes into that. */
void install_program_tls(const struct image *program) {
    if (!program->tls) return;
    uintptr_t template = 0, offset = program_tls_offset(program);
    REAL(dl_iterate_phdr)(find_host_template, &template);
    uintptr_t first = align_down(template, HOST_PAGE);
    REAL(mprotect)((void *)first, template + RESERVED_TLS - first, PROT_READ | PROT_WRITE);
    const void *data = (const void *)(program->bias + program->tls->p_vaddr);
    memcpy((char *)template + offset - 2 * sizeof(void *), data, program->tls->p_filesz);
    memcpy((char *)__builtin_thread_pointer() + offset, data, program->tls->p_filesz);
}

bool add_tls_module(struct image *image, struct refusal *refusal) {
    if (!image->tls || image->tls_module) return true;
    if (image->is_program && program_tls_offset(image) + image->tls->p_memsz > RESERVED_TLS) {
        return refuse_with(refusal, NOT_COVERED, "over 16KiB of a program's own thread-local data", image->name);
    }
    if (tls_module_count == MOST_MODULES) {
        return refuse_with(refusal, NOT_COVERED, "a 32nd library with thread-local data", image->name);
    }
    if (tls_module_count == 1) pthread_key_create(&tls_key, free_tls_blocks);
    tls_modules[tls_module_count] = image;
    image->tls_module = tls_module_count++;
    return true;
}

static char *new_tls_block(const struct image *image) {
    if (image->is_program) return (char *)__builtin_thread_pointer() + program_tls_offset(image);
    size_t alignment = image->tls->p_align > 16 ? image->tls->p_align : 16;
    char *block = memalign(alignment, image->tls->p_memsz);
    if (!block) fatal("no memory is left for the thread-local data of %s", image->name);
    memset(block, 0, image->tls->p_memsz);
    pthread_setspecific(tls_key, (void *)1);
    return memcpy(block, (const void *)(image->bias + image->tls->p_vaddr), image->tls->p_filesz);
}

__attribute__((used)) void *bionic___tls_get_addr(const struct tls_index *index) {
    if (!tls_blocks[index->module]) tls_blocks[index->module] = new_tls_block(tls_modules[index->module]);
    return tls_blocks[index->module] + index->offset;
}

void *tls_address(const struct image *image, size_t offset) {
    return bionic___tls_get_addr(&(struct tls_index){image->tls_module, offset});
}

#ifdef __aarch64__
/* It gets a descriptor in x0, gives the variable's distance from the thread pointer, and may change no other register. */
__asm__(".macro each_pair op\n"
        "  \\op x3, x4, [sp, 0]; \\op x5, x6, [sp, 16]; \\op x7, x8, [sp, 32]; \\op x9, x10, [sp, 48]\n"
        "  \\op x11, x12, [sp, 64]; \\op x13, x14, [sp, 80]; \\op x15, x16, [sp, 96]; \\op x17, x18, [sp, 112]\n"
        "  \\op x29, x30, [sp, 128]\n"
        ".endm\n"
        ".macro each_vector op\n"
        "  add x1, sp, 144\n"
        "  .irp vectors, v0.16b-v3.16b, v4.16b-v7.16b, v8.16b-v11.16b, v12.16b-v15.16b, v16.16b-v19.16b,"
        " v20.16b-v23.16b, v24.16b-v27.16b, v28.16b-v31.16b\n"
        "  \\op {\\vectors}, [x1], 64\n"
        "  .endr\n"
        ".endm\n"
        ".text\n"
        ".type resolve_tls, %function\n"
        "resolve_tls:\n"
        "  stp x1, x2, [sp, -16]!\n"
        "  ldr x0, [x0, 8]\n"
        "  mrs x1, tpidr_el0\n"
        "  adrp x2, :gottprel:tls_blocks\n"
        "  ldr x2, [x2, :gottprel_lo12:tls_blocks]\n"
        "  add x2, x2, x1\n"
        "  ldr x1, [x0]\n"
        "  ldr x2, [x2, x1, lsl 3]\n"
        "  cbz x2, 2f\n"
        "  ldr x0, [x0, 8]\n"
        "  add x0, x0, x2\n"
        "1:mrs x1, tpidr_el0\n"
        "  sub x0, x0, x1\n"
        "  ldp x1, x2, [sp], 16\n"
        "  ret\n"
        "2:sub sp, sp, 656\n"
        "  each_pair stp\n"
        "  each_vector st1\n"
        "  bl bionic___tls_get_addr\n"
        "  each_vector ld1\n"
        "  each_pair ldp\n"
        "  add sp, sp, 656\n"
        "  b 1b\n");
__attribute__((visibility("hidden"))) void resolve_tls(void);

void write_tls_descriptor(uintptr_t *descriptor, const struct image *image, size_t offset) {
    struct tls_index *index = own_memory(sizeof *index);
    *index = (struct tls_index){image->tls_module, offset};
    descriptor[0] = (uintptr_t)resolve_tls;
    descriptor[1] = (uintptr_t)index;
}
#else
/* It may change no register but r0. */
__attribute__((naked)) void bionic___aeabi_read_tp(void) {
    __asm__("mrc p15, 0, r0, c13, c0, 3; bx lr");
}

/* Android has no descriptors on armv7. */
void write_tls_descriptor(uintptr_t *descriptor, const struct image *image, size_t offset) {
    (void)descriptor, (void)offset;
    halt(NOT_COVERED, "a descriptor of thread-local storage", image->name);
}
#endif
