# So small that even the fuzzers' models are cut into tiles.
name: cramped
clock_mhz: 500
macs_per_cycle: {int8: 256, int16: 64, f32: 4}
memories:
  - {name: l2, size: 2KiB, bytes_per_cycle: 32}
  - {name: ddr, size: 64MiB, bytes_per_cycle: 4}
dma: {channels: 2, dimensions: 2, setup_cycles: 100}
