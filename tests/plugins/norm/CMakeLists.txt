lamina_add_tests(norm)
add_dependencies(norm_tests plugin_norm)
