// Frames as codecs and ciphers have them. Each public function calls the one that it is given.
        .macro helper name
        .type \name, %function
\name:
        .endm
        .macro public name
        .global \name
        helper \name
        .endm

// It changes registers that only its caller has saved.
helper scratch
        mov     x19, #1
        fmov    d8, #1.0
        ret

public with_helper
        mov     x15, x30
        str     d8, [sp, #-32]!
        str     x19, [sp, #8]
        bl      scratch
        str     x15, [sp, #16]
        blr     x0
        ldp     x19, x30, [sp, #8]
        ldr     d8, [sp], #32
        ret

// It builds the frame of the function that it falls into.
public falling
        stp     x19, x30, [sp, #-16]!
        mov     x19, #2
helper shared_body
        blr     x0
        ldp     x19, x30, [sp], #16
        ret

public aligned
        stp     x19, x30, [sp, #-16]!
        mov     x19, sp
        sub     x1, sp, #40
        and     sp, x1, #-64
        blr     x0
        mov     sp, x19
        ldp     x19, x30, [sp], #16
        ret

public old_sp_in_frame
        str     x30, [sp, #-16]!
        mov     x2, sp
        sub     x1, sp, #40
        and     sp, x1, #-64
        str     x2, [sp, #8]
        blr     x0
        ldr     x2, [sp, #8]
        mov     sp, x2
        ldr     x30, [sp], #16
        ret

public numbers
        .word   0xa9bf7bfd      // stp x29, x30, [sp, #-16]!
        blr     x0
        ldp     x29, x30, [sp], #16
        ret

// It signs with the second key, and returns by a call.
public own_kind
        hint    #27
        stp     x29, x30, [sp, #-16]!
        blr     x0
        ldp     x29, x30, [sp], #16
        hint    #31
        blr     x30

        .section .note.GNU-stack, "", %progbits
