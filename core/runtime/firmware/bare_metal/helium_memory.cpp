// The compiler's calls that copy and fill memory, as Helium loops. Making a layer copies hundreds
// of small structs, for each of which the C library's functions take five times as many
// instructions.
#ifdef __ARM_FEATURE_MVE

asm(R"(
  .pushsection .text.lamina_helium_memory, "ax"
  .thumb
  .cpu cortex-m55             @ Assembly outside a function does not get the flags of the file.
  .macro entry name
  .irp suffix, , 4, 8
  .global \name\suffix
  .type \name\suffix, %function
\name\suffix:
  .endr
  .endm

  entry __aeabi_memmove       @ (to, from, bytes)
  subs r3, r0, r1
  cmp r3, r2
  blo memmove                 @ It must be copied backwards.
  entry __aeabi_memcpy
  mov r12, lr
  wlstp.8 lr, r2, 2f
1:
  vldrb.u8 q0, [r1], #16
  vstrb.8 q0, [r0], #16
  letp lr, 1b
2:
  bx r12

  entry __aeabi_memclr        @ (to, bytes)
  movs r2, #0
  entry __aeabi_memset        @ (to, bytes, value)
  mov r12, lr
  vdup.8 q0, r2
  wlstp.8 lr, r1, 2f
1:
  vstrb.8 q0, [r0], #16
  letp lr, 1b
2:
  bx r12
  .popsection
)");

#endif
