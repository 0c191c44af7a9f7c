name: mps3-an547
description: Arm MPS3 with the AN547 image, a Cortex-M55 with Helium that addresses all of its memory
clock_mhz: 32
macs_per_cycle: {int8: 8, int16: 4, f32: 2}
matrix: {depth: 16, columns: 1}
vector_bytes: 8
lane_bytes: 4  # Every precision is rescaled in f32.
efficiency: 0.4
layer_cycles: 20000
tile_cycles: 8000
weight_bundles: false
memories:
  - {name: ram, size: 128MiB, bytes_per_cycle: 8}
dma: {channels: 1, dimensions: 9, setup_cycles: 0}  # There is nothing to transfer.
application_core: none
assumed: [macs_per_cycle, efficiency, layer_cycles, tile_cycles, memories]
