lamina_core_library(graph)
