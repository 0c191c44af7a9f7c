# lamina_add_firmware(<target> ARTIFACTS <file>... [PLUGINS <target>...] [MAX_RANK <axes>])
#
# Makes a static library for a core without an operating system. It has the runtime of
# lamina/firmware.h, the artifacts, and the layers and kernels that they run. PLUGINS are targets of
# lamina_add_plugin(); the built-in plugins are found by themselves. "<target>.h" declares the array
# <target>_artifacts, whose files lie in the section .rodata.lamina_artifacts.
#
# MAX_RANK, from 5 to 8, is the room for axes in shapes and views. Less than 8 saves RAM and time. It
# must exceed the rank of every tensor, and loading fails if a layer needs still more.
#
# It needs clang and lld, as cortex-m55.cmake and cortex-r5f.cmake set them up.
function(lamina_add_firmware target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" MAX_RANK "ARTIFACTS;PLUGINS")
  _lamina_check_arguments(lamina_add_firmware)
  if(NOT arg_ARTIFACTS)
    message(FATAL_ERROR "lamina_add_firmware needs ARTIFACTS")
  elseif(NOT CMAKE_SYSTEM_NAME STREQUAL Generic OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "lamina_add_firmware needs clang for a bare core: pass a toolchain file, as in "
                        "--toolchain ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cortex-m55.cmake")
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.lamina)
  _lamina_sources(source)
  _lamina_compile_plugins(${target} lamina_firmware_plugins parts)
  if(NOT DEFINED arg_MAX_RANK)
    set(arg_MAX_RANK 8)
  elseif(NOT arg_MAX_RANK MATCHES "^[5-8]$" OR (arg_MAX_RANK LESS 8 AND NOT arg_MAX_RANK GREATER most_max_rank))
    message(FATAL_ERROR "MAX_RANK is ${arg_MAX_RANK}. It must be from 5 to 8, and unless it is 8, more "
                        "than the ${most_max_rank} axes that a tensor of the artifacts has")
  endif()

  _lamina_compile_runtime()
  _lamina_compile_kernel_library()
  foreach(part IN LISTS built_in_parts ITEMS ${target}_runtime ${target}_kernels)
    target_compile_options(${part} PRIVATE -fno-rtti -w)
  endforeach()
  # Only the micro-kernels of the built-in layers are worth the flash that speed takes.
  foreach(part IN LISTS built_in_parts)
    target_compile_options(${part} PRIVATE -Oz)
    target_compile_definitions(${part} PRIVATE LAMINA_BRIEF_REFUSALS)
    get_target_property(sources ${part} SOURCES)
    list(FILTER sources INCLUDE REGEX "micro_kernels[^/]*$")
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -Os)
  endforeach()
  foreach(part IN LISTS parts)
    target_compile_definitions(${part} PRIVATE LAMINA_DTYPES_OF_FIRMWARE=${dtypes})
  endforeach()
  list(APPEND parts ${target}_runtime ${target}_kernels)
  foreach(part IN LISTS parts)
    set_target_properties(${part} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_definitions(${part} PRIVATE LAMINA_FIRMWARE LAMINA_FIRMWARE_MAX_RANK=${arg_MAX_RANK} NDEBUG)
    target_include_directories(${part} SYSTEM PRIVATE ${source}/third_party)
    # See core/runtime/firmware/bare_metal/failures.cpp for what becomes of exceptions.
    target_compile_options(${part} PRIVATE -flto -fno-unwind-tables -fomit-frame-pointer
      "$<$<COMPILE_LANGUAGE:CXX>:-fexceptions;-fignore-exceptions;-fsized-deallocation;-fno-threadsafe-statics>")
  endforeach()

  _lamina_link_firmware(${folder}/firmware.o ${parts})
  _lamina_embed_artifacts(${folder}/artifacts.cpp)
  add_library(${target} STATIC ${folder}/firmware.o ${folder}/artifacts.cpp)
  target_include_directories(${target} PUBLIC ${folder}/include)
  target_compile_definitions(${target} PUBLIC LAMINA_FIRMWARE_MAX_RANK=${arg_MAX_RANK})
  target_link_libraries(${target} PUBLIC Lamina::sdk)
endfunction()

# Whether a linked layer may fetch or store through the tile's DMA. An artifact does not say, so any
# plugin of the user's may, and a built-in one may if its sources declare such an access.
function(_lamina_kernels_may_transfer result)
  set(found "${arg_PLUGINS}")
  foreach(part IN LISTS built_in_parts)
    get_target_property(sources ${part} SOURCES)
    list(GET sources 0 file)
    cmake_path(GET file PARENT_PATH family)
    file(GLOB_RECURSE files ${family}/*pp)
    foreach(file IN LISTS files)
      file(STRINGS ${file} lines REGEX "(fetches|stores)\\(" LIMIT_COUNT 1)
      if(lines)
        set(found ON)
      endif()
    endforeach()
  endforeach()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

# The parts of the core that need no operating system, and that loading and running use.
function(_lamina_compile_runtime)
  set(core ${source}/core)
  add_library(${target}_runtime OBJECT)
  foreach(batch "graph;artifact;planning" "runtime;runtime/firmware;runtime/firmware/bare_metal")
    list(TRANSFORM batch REPLACE ".+" "${core}/\\0/*.cpp" OUTPUT_VARIABLE patterns)
    file(GLOB sources ${patterns})
    list(FILTER sources EXCLUDE REGEX "/(links|plugin_versions|write|context|frames)\\.cpp$")
    list(GET batch 0 name)
    if(name STREQUAL graph)
      foreach(file base/array base/error base/format registry/abi_node registry/layer registry/tile_frame)
        list(APPEND sources ${core}/${file}.cpp)
      endforeach()
    endif()
    target_sources(${target}_runtime PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
  endforeach()

  # These check the answers of hooks, and do without their texts: see core/base/error.hpp.
  set(includes "")
  _lamina_kernels_may_transfer(may_transfer)
  if(NOT may_transfer)
    set(includes "#define LAMINA_KERNELS_NEVER_TRANSFER\n")
  endif()
  foreach(file kernel_transfer layer_dataflow layer_tile layer_traits plugin)
    string(APPEND includes "#include \"core/registry/${file}.cpp\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${folder}/answers.cpp CONTENT "#define LAMINA_BRIEF_REFUSALS\n${includes}")
  target_sources(${target}_runtime PRIVATE ${folder}/answers.cpp)

  target_compile_definitions(${target}_runtime PRIVATE LAMINA_FIRMWARE_MEMORIES=${most_memories}
                             LAMINA_FIRMWARE_UNITS=${most_units} LAMINA_FIRMWARE_STATES=${most_states})
  # The compiler must not turn the body of calloc() into a call of calloc().
  set_source_files_properties(${core}/runtime/firmware/bare_metal/allocation.cpp PROPERTIES
                              COMPILE_OPTIONS "-O2;-fno-builtin")
  set_source_files_properties(${core}/runtime/firmware/bare_metal/failures.cpp PROPERTIES COMPILE_OPTIONS -frtti)
  # Each run allocates a thousand times.
  set_source_files_properties(${core}/runtime/firmware/heap.cpp PROPERTIES COMPILE_OPTIONS -O2)
  set_target_properties(${target}_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(${target}_runtime PRIVATE ${source})
  target_link_libraries(${target}_runtime PRIVATE Lamina::sdk)
  target_compile_options(${target}_runtime PRIVATE -Oz -ffp-contract=off -fvisibility=hidden)
endfunction()

# The kernels that read weights in place, for the precisions that the artifacts compute in.
function(_lamina_compile_kernel_library)
  set(choice "")
  foreach(precision F32 INT8 INT16)
    if(precision IN_LIST precisions)
      list(APPEND choice true)
    else()
      list(APPEND choice false)
    endif()
  endforeach()
  list(JOIN choice ", " choice)
  file(CONFIGURE OUTPUT ${folder}/kernel_library.cpp @ONLY CONTENT [[
#include "kernels/in_place/library.hpp"
#include "kernels/library.hpp"
const lamina_kernel_library& lamina::kernels::library() { return in_place_library<@choice@>(); }
]])
  file(GLOB sources ${source}/kernels/in_place/*.cpp)
  lamina_add_kernel_library(${target}_kernels OBJECT ${sources} ${source}/kernels/problem.cpp
                            ${folder}/kernel_library.cpp)
  target_include_directories(${target}_kernels PRIVATE ${source})
  target_compile_options(${target}_kernels PRIVATE -Os)
  set_source_files_properties(${source}/kernels/problem.cpp PROPERTIES COMPILE_OPTIONS -Oz)
endfunction()

# Links the object libraries into one object, in which only the C API is global. So Lamina's `new`,
# malloc() and `throw`, and its copy of what it needs of the C++ library, stay apart from the
# application's.
function(_lamina_link_firmware output)
  set(api firmware_load last_error input_count output_count input output bind_input bind_output
          bind_raw_output run output_real_shape model_target reset state_bytes save_state restore_state)
  list(TRANSFORM api PREPEND lamina_)
  list(TRANSFORM api PREPEND -Wl,--undefined= OUTPUT_VARIABLE roots)
  list(TRANSFORM api PREPEND --keep-global-symbol= OUTPUT_VARIABLE globals)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  set(archives "")
  foreach(part IN LISTS ARGN)
    get_target_property(libraries ${part} LINK_LIBRARIES)
    foreach(library IN LISTS libraries)
      if(TARGET ${library})
        get_target_property(type ${library} TYPE)
        if(type STREQUAL STATIC_LIBRARY)
          list(APPEND archives $<TARGET_FILE:${library}>)
        endif()
      endif()
    endforeach()
  endforeach()
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}")
  set(link ${CMAKE_CXX_COMPILER} ${flags} -Qunused-arguments -fuse-ld=lld -nostdlib ${roots})
  add_custom_command(OUTPUT ${output} DEPENDS ${ARGN} ${objects} ${archives} COMMAND_EXPAND_LISTS VERBATIM
    COMMENT "Linking Lamina's firmware"
    # lld optimizes across files only when it links a program. That program is not needed, but the
    # object that the optimizer made for it is. The outliner must not be run twice
    # (-machine-outliner-reruns): clang 22 then makes helpers that lose their return address.
    COMMAND ${link} -flto -O2 -Wl,-mllvm,-enable-merge-functions ${objects} ${archives} -lstdc++ -o ${output}.elf
            -Wl,--entry=lamina_run,--unresolved-symbols=ignore-all,--lto-obj-path=${output}.lto
    COMMAND ${link} -r ${output}.lto ${archives} -lstdc++ -o ${output}
            -Wl,--force-group-allocation,--gc-sections
    COMMAND ${CMAKE_OBJCOPY} ${globals} --remove-section=.ARM.exidx* --remove-section=.ARM.extab* ${output})
endfunction()

function(_lamina_embed_artifacts output)
  set(assembly "")
  set(declarations "")
  set(entries "")
  set(count 0)
  foreach(artifact IN LISTS arg_ARTIFACTS)
    set(name ${target}_artifact_${count})
    configure_file("${artifact}" ${folder}/${name}.lam COPYONLY)
    set_property(SOURCE ${output} APPEND PROPERTY OBJECT_DEPENDS ${folder}/${name}.lam)
    file(SIZE ${folder}/${name}.lam bytes)
    string(APPEND assembly ".balign 64\n${name}: .incbin \"${name}.lam\"\n")
    string(APPEND declarations "extern \"C\" const char ${name}[];\n")
    string(APPEND entries "{${name}, ${bytes}}, ")
    math(EXPR count "${count} + 1")
  endforeach()
  set_property(SOURCE ${output} PROPERTY INCLUDE_DIRECTORIES ${folder})
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "@target@.h"
asm(R"(
.pushsection .rodata.lamina_artifacts, "a"
@assembly@.popsection
)");
@declarations@
const lamina_artifact @target@_artifacts[] = {@entries@};
]])
  file(CONFIGURE OUTPUT ${folder}/include/${target}.h @ONLY CONTENT [[
#pragma once
#include <lamina/firmware.h>
#ifdef __cplusplus
extern "C" const lamina_artifact @target@_artifacts[@count@];
#else
extern const lamina_artifact @target@_artifacts[@count@];
#endif
]])
endfunction()
