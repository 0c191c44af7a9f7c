find_package(yaml-cpp REQUIRED)

# The built-in target files become string literals, so that the command needs no data folder.
set(literals "")
foreach(name host tda4vm am68a am62a am67a am69a am57x-eve am5749 am5729 mps3-an547 versal-r5)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.yaml)
  file(READ ${name}.yaml text)
  string(APPEND literals "R\"yaml(${text})yaml\",\n")
endforeach()
file(CONFIGURE OUTPUT builtin_targets.inc CONTENT "@literals@" @ONLY)

lamina_core_library(target lamina_planning yaml-cpp)
target_include_directories(lamina_target PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
