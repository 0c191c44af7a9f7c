lamina_add_tests(pool)
add_dependencies(pool_tests plugin_pool)
