lamina_core_library(toolchain lamina_runtime lamina_interpreter)
# Only the loops over pixels and values are hot.
lamina_optimise_only(lamina_toolchain stb image image_input resize tensors scores discrepancy report)

# A board's build leaves out these folders, and so needs no library that is not header-only.
if(LAMINA_RUNTIME_ONLY)
  file(GLOB left_out compiler/*.cpp diagnosis/*.cpp tidl/*.cpp)
  set_source_files_properties(${left_out} PROPERTIES HEADER_FILE_ONLY ON)
  target_compile_definitions(lamina_toolchain PUBLIC LAMINA_RUNTIME_ONLY)
else()
  include(diagnosis/page/page.cmake)
  find_package(yaml-cpp REQUIRED)
  target_link_libraries(lamina_toolchain PUBLIC lamina_import lamina_rewrite lamina_quantize
                        lamina_schedule lamina_simulator lamina_target PRIVATE yaml-cpp)
endif()
