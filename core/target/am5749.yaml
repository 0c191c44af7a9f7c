name: am5749
description: TI AM5749, two Embedded Vision Engines
units: 2
clock_mhz: 650
macs_per_cycle: {int8: 16, int16: 16, f32: 0.1}
matrix: {depth: 2, columns: 8}
vector_bytes: 8
efficiency: 0.5
vector_efficiency: 0.08
layer_cycles: 20000
tile_cycles: 1000
sync_cycles: 2000
weight_bundles: false
memories:
  - {name: buffers, size: 96KiB, bytes_per_cycle: 32}  # Three of 32 KiB, taken as one.
  - {name: ddr, size: 1GiB, bytes_per_cycle: 4}
dma: {channels: 2, dimensions: 3, setup_cycles: 100}
application_core:  # Cortex-A15
  clock_mhz: 1500
  macs_per_cycle: {int8: 4, int16: 2, f32: 2}
assumed: [macs_per_cycle.int16, macs_per_cycle.f32, matrix, vector_bytes, efficiency,
          vector_efficiency, layer_cycles, tile_cycles, sync_cycles, memories, dma, application_core]
