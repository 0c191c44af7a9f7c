lamina_core_library(import lamina_graph)
# The importers' time goes into copying weights, which no optimiser speeds up.
target_compile_options(lamina_import PRIVATE $<$<CONFIG:Release>:-O1>)
