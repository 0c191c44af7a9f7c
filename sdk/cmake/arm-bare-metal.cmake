# What the toolchain files for Arm cores without an operating system share. Such a file sets
# `lamina_cpu_flags`, and then includes this one.
#
# Clang compiles, since its Helium code takes a third of the instructions of GCC 12's, and lld links.
# The C and C++ libraries are those of arm-none-eabi-g++. On Debian, the packages are clang-22, lld-22,
# llvm-22, gcc-arm-none-eabi and libstdc++-arm-none-eabi-newlib.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)  # Only the application knows its memory map.
set(CMAKE_EXECUTABLE_SUFFIX_C .elf)
set(CMAKE_EXECUTABLE_SUFFIX_CXX .elf)

find_program(LAMINA_CLANG NAMES clang-22 clang REQUIRED)
find_program(LAMINA_ARM_GCC arm-none-eabi-g++ REQUIRED)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LAMINA_CLANG LAMINA_ARM_GCC)
file(REAL_PATH ${LAMINA_CLANG} lamina_llvm)
cmake_path(GET lamina_llvm PARENT_PATH lamina_llvm)
set(CMAKE_C_COMPILER ${lamina_llvm}/clang)
set(CMAKE_CXX_COMPILER ${lamina_llvm}/clang++)
set(CMAKE_ASM_COMPILER ${lamina_llvm}/clang)

# GCC knows which variant of its libraries suits the core, and where their headers are.
function(lamina_ask_gcc)
  execute_process(COMMAND ${LAMINA_ARM_GCC} ${lamina_cpu_flags} -E -v -x c++ /dev/null
                  OUTPUT_QUIET ERROR_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "#include <...> search starts here:\n(.*)\nEnd of search list" _ "${answer}")
  string(REGEX MATCHALL "[^ \n]+" folders "${CMAKE_MATCH_1}")
  set(c "")
  set(cxx "")
  foreach(folder IN LISTS folders)
    file(REAL_PATH ${folder} folder)
    if(folder MATCHES "/c\\+\\+/")
      string(APPEND cxx " -isystem ${folder}")
    elseif(EXISTS ${folder}/newlib.h)
      string(APPEND c " -idirafter ${folder}")
    endif()
  endforeach()
  set(libraries "")
  foreach(library libc.a libstdc++.a libgcc.a)
    execute_process(COMMAND ${LAMINA_ARM_GCC} ${lamina_cpu_flags} -print-file-name=${library}
                    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT EXISTS "${path}")
      message(FATAL_ERROR "arm-none-eabi-g++ has no ${library}: install libstdc++-arm-none-eabi-newlib")
    endif()
    cmake_path(GET path PARENT_PATH folder)
    file(REAL_PATH ${folder} folder)
    list(APPEND libraries -L${folder})
  endforeach()
  list(REMOVE_DUPLICATES libraries)
  list(JOIN libraries " " libraries)
  list(JOIN lamina_cpu_flags " " cpu)
  set(common "--target=arm-none-eabi ${cpu} -fshort-enums -ffunction-sections -fdata-sections")
  set(CMAKE_ASM_FLAGS_INIT "--target=arm-none-eabi ${cpu}" PARENT_SCOPE)
  set(CMAKE_C_FLAGS_INIT "${common} -nostdlibinc${c}" PARENT_SCOPE)
  set(CMAKE_CXX_FLAGS_INIT "${common} -nostdlibinc${cxx}${c}" PARENT_SCOPE)
  set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -nostdlib -Wl,--gc-sections ${libraries}" PARENT_SCOPE)
endfunction()
lamina_ask_gcc()
set(CMAKE_C_STANDARD_LIBRARIES_INIT "-lm -lc -lgcc")
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT "-lstdc++ -lm -lc -lgcc")
