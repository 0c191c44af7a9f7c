# An image that runs one artifact on one of the two boards. The script `run` builds and boots it.
#
#   cmake -S . -B build --toolchain LAMINA/lib/cmake/Lamina/cortex-m55.cmake -DCMAKE_PREFIX_PATH=LAMINA \
#         -DBOARD=mps3-an547 -DARTIFACT=$PWD/net.lam
cmake_minimum_required(VERSION 3.25)
project(firmware LANGUAGES C CXX)
find_package(Lamina REQUIRED)

set(BOARD mps3-an547 CACHE STRING "mps3-an547 or versal-r5")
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

file(GLOB board_sources ${BOARD}/*.cpp)
add_executable(image main.cpp start.cpp ${board_sources})
target_link_libraries(image PRIVATE net)
target_include_directories(image PRIVATE .)
target_compile_options(image PRIVATE -Oz -fno-exceptions -fno-rtti -fno-threadsafe-statics)
target_link_directories(image PRIVATE ${BOARD})
target_link_options(image PRIVATE -T${PROJECT_SOURCE_DIR}/image.ld LINKER:--icf=all,-Map=image.map)

if(BOARD STREQUAL versal-r5)
  add_custom_command(TARGET image POST_BUILD VERBATIM
    COMMAND ${CMAKE_C_COMPILER} --target=aarch64-none-elf -fuse-ld=lld -nostdlib
            -Wl,-N,--image-base=0x400000 ${PROJECT_SOURCE_DIR}/versal-r5/wake.s -o wake.elf)
endif()
