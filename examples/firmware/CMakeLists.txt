# An image that runs one artifact on one of the two boards. The script `run` builds and boots it.
#
#   cmake -S . -B build --toolchain LAMINA/lib/cmake/Lamina/cortex-m55.cmake -DCMAKE_PREFIX_PATH=LAMINA \
#         -DBOARD=mps3-an547 -DARTIFACT=$PWD/net.lam
cmake_minimum_required(VERSION 3.25)
project(firmware LANGUAGES C CXX)
find_package(Lamina REQUIRED)
include(board.cmake)

set(ARTIFACT "" CACHE FILEPATH "The .lam file")
set(MAX_RANK 8 CACHE STRING "As for lamina_add_firmware()")
set(PLUGINS "" CACHE STRING "Your plugins: each is a source file, or a project's folder")

# A project of yours would add its plugins' folders, and name their targets.
set(plugins "")
foreach(path IN LISTS PLUGINS)
  list(LENGTH plugins number)
  if(IS_DIRECTORY ${path})
    add_subdirectory(${path} plugin_${number} EXCLUDE_FROM_ALL)
    get_directory_property(targets DIRECTORY ${path} LAMINA_PLUGINS)
    list(APPEND plugins ${targets})
  else()
    lamina_add_plugin(plugin_${number} ${path})
    list(APPEND plugins plugin_${number})
  endif()
endforeach()

lamina_add_firmware(net ARTIFACTS ${ARTIFACT} PLUGINS ${plugins} MAX_RANK ${MAX_RANK})

add_image(main.cpp)
target_link_libraries(image PRIVATE net)
target_compile_options(image PRIVATE -Oz -fno-exceptions -fno-rtti -fno-threadsafe-statics)
target_link_options(image PRIVATE LINKER:--icf=all,-Map=image.map)
