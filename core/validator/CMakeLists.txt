find_package(Threads REQUIRED)
lamina_core_library(validator lamina_interpreter lamina_rewrite lamina_quantize Threads::Threads)
# The time is spent in the kernels under test.
target_compile_options(lamina_validator PRIVATE $<$<CONFIG:Release>:-O1>)
