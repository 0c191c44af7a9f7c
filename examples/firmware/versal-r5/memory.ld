/* All of these lie in DDR. The scratchpad is in the on-chip memory: see zdma_port.cpp. */
MEMORY {
  CODE   (rx) : ORIGIN = 0x00000000, LENGTH = 2M
  RAM    (rw) : ORIGIN = 0x00200000, LENGTH = 512K
  MODELS (r)  : ORIGIN = 0x01000000, LENGTH = 240M
  POOL   (rw) : ORIGIN = 0x10000000, LENGTH = 256M
}
