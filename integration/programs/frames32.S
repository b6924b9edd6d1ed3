/* Frames as hand-written assembly has them. Each function takes a count, and calls probe() from inside its frame. */
	.syntax unified
	.fpu vfpv3-d16
#ifdef THUMB
	.thumb
#endif
.macro function name
	.p2align 2
	.global \name
	.type \name, %function
\name:
.endm

function early_return
	cmp r0, #0
	it eq
	bxeq lr
	push {r4, lr}
	ldr r4, =0x12345678
	bl probe
	pop {r4, pc}
	.ltorg

function conditional_pop
	push {r4, r5, r6, lr}
	mov lr, r0
	mov r5, #1
	cmp lr, #0
	itt eq
	popeq {r4, r5, r6, lr}
	beq probe
	bl probe
	pop {r4, r5, r6, pc}

function push_in_the_middle
	push {r4, lr}
	bl probe
	vpush {d8-d10}
	push {r5-r8}
	sub sp, sp, #2048
	mov r8, #3
	vmov d9, r8, r8
	bl probe
	add sp, sp, #2048
	pop {r5-r8}
	vpop {d8-d10}
	bl probe
	pop {r4, pc}

function realigned
	push {r4, r7, r8, lr}
	mov r7, sp
	sub r4, r7, r0, lsl #3
	bic r4, r4, #63
	mov sp, r4
	bl probe
	mov sp, r7
	pop {r4, r7, r8, pc}

function subroutine
	push {r4, lr}
	bl 1f
	bl 1f
	bl probe
	pop {r4, pc}
1:	add r4, r0, #1
	bx lr

function jump_table
	push {r4, lr}
	and r0, r0, #1
#ifdef THUMB
	tbb [pc, r0]
0:	.byte (1f - 0b) / 2, (2f - 0b) / 2
#else
	add pc, pc, r0, lsl #2
	nop
	b 1f
	b 2f
#endif
1:	bl probe
	pop {r4, pc}
2:	sub sp, sp, #8
	bl probe
	add sp, sp, #8
	pop {r4, pc}

	.section .note.GNU-stack, "", %progbits
