lamina_add_tests(shape)
add_dependencies(shape_tests plugin_shape)
