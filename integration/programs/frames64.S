/* The functions of frames32.S, as they would be on arm64. */
.macro function name
	.global \name
	.type \name, %function
\name:
.endm

function early_return
	cbz w0, 1f
	stp x29, x30, [sp, -16]!
	bl probe
	ldp x29, x30, [sp], 16
1:	ret

function conditional_pop
	stp x19, x30, [sp, -16]!
	mov w30, w0
	mov x19, 1
	cbnz w30, 1f
	ldp x19, x30, [sp], 16
	b probe
1:	bl probe
	ldp x19, x30, [sp], 16
	ret

function push_in_the_middle
	hint 25
	str x30, [sp, -16]!
	bl probe
	stp d8, d9, [sp, -32]!
	str x20, [sp, 16]
	sub sp, sp, 2, lsl 12
	mov x20, 3
	fmov d9, x20
	bl probe
	add sp, sp, 2, lsl 12
	ldr x20, [sp, 16]
	ldp d8, d9, [sp], 32
	ldr x30, [sp], 16
	hint 29
	ret

function realigned
	stp x29, x30, [sp, -16]!
	mov x29, sp
	sub x1, sp, w0, uxtw 4
	and sp, x1, -64
	bl probe
	mov sp, x29
	ldp x29, x30, [sp], 16
	ret

function subroutine
	mov x15, x30
	bl 1f
	mov x30, x15
	b probe
1:	add w0, w0, 1
	ret

function jump_table
	stp x29, x30, [sp, -16]!
	adr x1, 1f
	and x0, x0, 1
	add x1, x1, x0, lsl 2
	br x1
1:	nop
	bl probe
	ldp x29, x30, [sp], 16
	ret

	.section .note.GNU-stack, "", %progbits
