lamina_core_library(scaffold lamina_toolchain lamina_rewrite)
# Nothing here is hot.
target_compile_options(lamina_scaffold PRIVATE -O0)
