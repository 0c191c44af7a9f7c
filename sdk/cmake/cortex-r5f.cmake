# Cross-compiles firmware for a Cortex-R5F. See arm-bare-metal.cmake for the tools.
set(lamina_cpu_flags -mcpu=cortex-r5 -mthumb -mfpu=vfpv3-d16 -mfloat-abi=hard)
include(${CMAKE_CURRENT_LIST_DIR}/arm-bare-metal.cmake)
