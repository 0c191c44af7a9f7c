name: am62a
description: TI AM62A, one C7x with a matrix unit of a quarter the size
clock_mhz: 850
macs_per_cycle: {int8: 1024, int16: 256, f32: 8}
matrix: {depth: 32, columns: 32}
vector_bytes: 32
efficiency: 0.3
vector_efficiency: 0.8
layer_cycles: 30000
tile_cycles: 300
weight_bundles: false
memories:
  - {name: l2, size: 224KiB, bytes_per_cycle: 32}
  - {name: l3, size: 1024KiB, bytes_per_cycle: 32}
  - {name: ddr, size: 2GiB, bytes_per_cycle: 15.06}  # 12.8 GB/s
dma: {channels: 8, dimensions: 4, setup_cycles: 100}
application_core:  # Cortex-A53
  clock_mhz: 1400
  macs_per_cycle: {int8: 4, int16: 2, f32: 2}
assumed: [macs_per_cycle.f32, efficiency, vector_efficiency, layer_cycles, tile_cycles,
          l3.bytes_per_cycle, ddr.size, dma.channels, dma.setup_cycles, application_core]
