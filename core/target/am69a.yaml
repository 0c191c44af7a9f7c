name: am69a
description: TI AM69A, four C7x with their matrix units
units: 4
clock_mhz: 1000
macs_per_cycle: {int8: 4096, int16: 1024, f32: 16}
matrix: {depth: 64, columns: 64}
vector_bytes: 64
efficiency: 0.33
vector_efficiency: 0.8
layer_cycles: 30000
tile_cycles: 300
sync_cycles: 2000
weight_bundles: false
memories:
  - {name: l2, size: 448KiB, bytes_per_cycle: 64}
  - {name: l3, size: 8MiB, bytes_per_cycle: 256}  # MSMC, with a port for each core.
  - {name: ddr, size: 8GiB, bytes_per_cycle: 68.3}  # Four controllers, each as in the AM68A.
dma: {channels: 8, dimensions: 4, setup_cycles: 100}
application_core:  # Cortex-A72
  clock_mhz: 2000
  macs_per_cycle: {int8: 8, int16: 4, f32: 4}
assumed: [clock_mhz, macs_per_cycle, efficiency, vector_efficiency, layer_cycles, tile_cycles,
          sync_cycles, l3, ddr, dma.channels, dma.setup_cycles, application_core]
