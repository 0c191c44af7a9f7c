# Cross-compiles firmware for a Cortex-M55 with Helium. See arm-bare-metal.cmake for the tools.
set(lamina_cpu_flags -mcpu=cortex-m55 -mthumb -mfloat-abi=hard)
include(${CMAKE_CURRENT_LIST_DIR}/arm-bare-metal.cmake)
