// QEMU starts the board's Cortex-A72. This stands in for its boot software, and takes the first
// Cortex-R5F out of reset.
  .global _start
_start:
  ldr x0, =0xFF5E0300  // The reset register of the two Cortex-R5Fs.
  mov w1, #2           // The second one stays in reset.
  str w1, [x0]
1:
  wfi
  b 1b
