/* All of these lie in DDR. The scratchpad is in the on-chip memory: see zdma_port.cpp. */
MEMORY {
  VECTORS (rx) : ORIGIN = 0x00000000, LENGTH = 4K  /* QEMU puts a device tree after these. */
  RAM    (rw) : ORIGIN = 0x00200000, LENGTH = 512K
  CODE   (rx) : ORIGIN = 0x00800000, LENGTH = 8M
  MODELS (r)  : ORIGIN = 0x01000000, LENGTH = 240M
  POOL   (rw) : ORIGIN = 0x10000000, LENGTH = 256M
}
