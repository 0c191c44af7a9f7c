name: versal-r5
description: AMD Versal, one Cortex-R5F with 64 KiB of on-chip memory that the ZDMA engine fills
clock_mhz: 600
macs_per_cycle: {int8: 2, int16: 1, f32: 0.5}
vector_bytes: 4
lane_bytes: 4
efficiency: 0.4
layer_cycles: 20000
tile_cycles: 8000
weight_bundles: false
memories:
  - {name: ocm, size: 64KiB, bytes_per_cycle: 8}
  - {name: ddr, size: 128MiB, bytes_per_cycle: 2}
dma: {channels: 4, dimensions: 2, setup_cycles: 200}
application_core:  # The same core, working from DDR.
  clock_mhz: 600
  macs_per_cycle: {int8: 2, int16: 1, f32: 0.5}
  vector_bytes: 4
  lane_bytes: 4
  efficiency: 0.1
assumed: [clock_mhz, macs_per_cycle, efficiency, layer_cycles, tile_cycles, memories,
          dma.setup_cycles, application_core]
