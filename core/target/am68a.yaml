name: am68a
description: TI AM68A, one C7x with its matrix unit
clock_mhz: 1000
macs_per_cycle: {int8: 4096, int16: 1024, f32: 16}
matrix: {depth: 64, columns: 64}
vector_bytes: 64
efficiency: 0.33
vector_efficiency: 0.8
layer_cycles: 30000
tile_cycles: 300
weight_bundles: false
memories:
  - {name: l2, size: 448KiB, bytes_per_cycle: 64}
  - {name: l3, size: 3872KiB, bytes_per_cycle: 64}
  - {name: ddr, size: 4GiB, bytes_per_cycle: 17.1}
dma: {channels: 8, dimensions: 4, setup_cycles: 100}
application_core:  # Cortex-A72
  clock_mhz: 2000
  macs_per_cycle: {int8: 8, int16: 4, f32: 4}
assumed: [macs_per_cycle.f32, efficiency, vector_efficiency, layer_cycles, tile_cycles,
          l3.bytes_per_cycle, ddr.size, dma.channels, dma.setup_cycles, application_core]
