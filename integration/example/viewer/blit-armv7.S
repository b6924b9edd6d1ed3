@ A row is eight registers. It uses no NEON, which the Tegra 2 lacks.
        .syntax unified
        .arm
        .text
        .global blit_tile
        .type   blit_tile, %function
blit_tile:
        .fnstart
        push    {r4-r10, lr}
        .save   {r4-r10, lr}
        mov     r12, #8
1:      ldmia   r1!, {r3-r10}
        stmia   r0, {r3-r10}
        add     r0, r0, r2, lsl #2
        subs    r12, r12, #1
        bne     1b
        pop     {r4-r10, pc}
        .fnend
        .size   blit_tile, . - blit_tile

        .section .note.GNU-stack, "", %progbits
