lamina_core_library(scaffold lamina_toolchain lamina_rewrite)
# Nothing here is hot, and the files share their headers.
target_compile_options(lamina_scaffold PRIVATE -O0)
set_target_properties(lamina_scaffold PROPERTIES UNITY_BUILD ON)
