# A device whose kernels see 16 KiB.
name: tiny
clock_mhz: 500
macs_per_cycle: {int8: 256, int16: 64, f32: 4}
memories:
  - {name: l2, size: 16KiB, bytes_per_cycle: 32}
  - {name: ddr, size: 512MiB, bytes_per_cycle: 4}
dma: {channels: 4, dimensions: 3, setup_cycles: 100}
