find_package(Threads REQUIRED)
lamina_core_library(validator lamina_examples lamina_driver Threads::Threads)
