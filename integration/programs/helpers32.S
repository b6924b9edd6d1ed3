@ Frames as codecs and ciphers have them. Each public function calls the one that it is given.
        .syntax unified
        .fpu vfpv3
#ifdef THUMB
        .thumb
#endif
        .macro helper name
        .type \name, %function
\name:
        .endm
        .macro public name
        .global \name
        helper \name
        .endm

@ It changes registers that only its caller has saved.
helper scratch
        mov     r4, #1
        vmov.f64 d8, #1.0
        bx      lr

public with_helper
        push    {r4, lr}
        vpush   {d8}
        bl      scratch
        blx     r0
        vpop    {d8}
        pop     {r4, pc}

@ It builds the frame of the function that it falls into.
public falling
        push    {r4, r5, r6, lr}
        mov     r5, #2
helper shared_body
        blx     r0
        pop     {r4, r5, r6, pc}

public aligned
        push    {r4, lr}
        mov     r4, sp
        sub     r1, r4, #40
        bic     r1, r1, #31
        mov     sp, r1
        blx     r0
        mov     sp, r4
        pop     {r4, pc}

public old_sp_in_frame
        push    {r4, lr}
        mov     r4, sp
        sub     r1, r4, #40
        bic     r1, r1, #31
        mov     sp, r1
        str     r4, [sp, #8]
        mov     r4, #0
        blx     r0
        ldr     sp, [sp, #8]
        pop     {r4, pc}

public numbers
#ifdef THUMB
        .short  0xb510          @ push {r4, lr}
#else
        .word   0xe92d4010
#endif
        blx     r0
        pop     {r4, pc}

#ifdef ONLY_CFI
public own_kind
        mov     ip, lr
        bl      nothing
        push    {r7, ip}
        mov     r7, sp
        and     r7, r7, #8
        add     r7, r7, #64
        sub     sp, sp, r7
        blx     r0
        add     sp, sp, r7
        pop     {r7, pc}

helper nothing
        bx      lr
#else
public own_kind
        bx      r0
#endif
        .section .note.GNU-stack, "", %progbits
