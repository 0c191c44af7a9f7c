# Firmware is compiled by sdk/cmake/LaminaFirmware.cmake. This build has the parts that also work on
# Linux, so that they can be tested with the sanitizers.
lamina_core_library(runtime_firmware lamina_runtime)
get_target_property(sources lamina_runtime_firmware SOURCES)
list(FILTER sources EXCLUDE REGEX "/bare_metal/")
set_target_properties(lamina_runtime_firmware PROPERTIES SOURCES "${sources}" EXCLUDE_FROM_ALL ON)
