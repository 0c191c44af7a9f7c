MEMORY {
  CODE   (rx) : ORIGIN = 0x00000000, LENGTH = 512K  /* The instruction TCM. */
  RAM    (rw) : ORIGIN = 0x20000000, LENGTH = 512K  /* The data TCM. */
  MODELS (r)  : ORIGIN = 0x28000000, LENGTH = 8M    /* The QSPI flash, which cannot be written. */
  POOL   (rw) : ORIGIN = 0x60000000, LENGTH = 256M  /* DDR. */
}
REGION_ALIAS("VECTORS", CODE);
