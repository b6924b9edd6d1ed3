// A row is two vector registers.
        .text
        .global blit_tile
        .type   blit_tile, %function
blit_tile:
        .cfi_startproc
        mov     w3, #8
1:      ldp     q0, q1, [x1], #32
        stp     q0, q1, [x0]
        add     x0, x0, x2, lsl #2
        subs    w3, w3, #1
        b.ne    1b
        ret
        .cfi_endproc
        .size   blit_tile, . - blit_tile

        .section .note.GNU-stack, "", %progbits
