find_program(FLATC flatc REQUIRED)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/artifact_generated.h)
add_custom_command(OUTPUT ${generated} DEPENDS artifact.fbs
  COMMAND ${FLATC} --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/artifact.fbs)

lamina_core_library(artifact lamina_registry)
target_sources(lamina_artifact PRIVATE ${generated})
target_include_directories(lamina_artifact SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
lamina_favour_size(excerpt.cpp load.cpp plugin_versions.cpp write.cpp verify.cpp)
