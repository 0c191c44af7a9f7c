name: am67a
description: TI AM67A, two C7x with matrix units of a quarter the size
units: 2
clock_mhz: 1000
macs_per_cycle: {int8: 1024, int16: 256, f32: 8}
matrix: {depth: 32, columns: 32}
vector_bytes: 32
efficiency: 0.3
vector_efficiency: 0.8
layer_cycles: 30000
tile_cycles: 300
sync_cycles: 2000
weight_bundles: false
memories:
  - {name: l2, size: 224KiB, bytes_per_cycle: 32}
  - {name: l3, size: 4MiB, bytes_per_cycle: 64}  # Each core's 2 MiB of main L2, taken as one.
  - {name: ddr, size: 4GiB, bytes_per_cycle: 16}
dma: {channels: 8, dimensions: 4, setup_cycles: 100}
application_core:  # Cortex-A53
  clock_mhz: 1400
  macs_per_cycle: {int8: 4, int16: 2, f32: 2}
assumed: [macs_per_cycle.int16, macs_per_cycle.f32, efficiency, vector_efficiency, layer_cycles,
          tile_cycles, sync_cycles, l3, ddr, dma.channels, dma.setup_cycles, application_core]
