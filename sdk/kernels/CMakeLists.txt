# The kernel library. Lamina links it, and hands it to plugins through lamina/abi/kernel_library.h.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/in_place/[^/]*$")  # That library is for firmware alone.
lamina_add_kernel_library(lamina_kernels STATIC ${sources})
target_include_directories(lamina_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
