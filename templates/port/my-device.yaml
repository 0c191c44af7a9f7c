name: my-device
clock_mhz: 500
macs_per_cycle: {int8: 256}
memories:
  - {name: scratchpad, size: 64KiB, bytes_per_cycle: 32}
  - {name: ddr, size: 64MiB, bytes_per_cycle: 4}
dma: {channels: 2, dimensions: 2, setup_cycles: 100}
