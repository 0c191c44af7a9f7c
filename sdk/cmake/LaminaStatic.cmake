# lamina_add_static_plugins(<target> [ARTIFACTS <file>...] [PLUGINS <plugin>...])
#
# Links plugins into a Linux application, from the same sources as their shared libraries. A plugin is
# a target of lamina_add_plugin(), or the name of a built-in one, such as lamina.conv. With ARTIFACTS,
# the built-in plugins that those files use are added, and only the layers that they run are compiled.
#
# Link the application to <target> and include "<target>.h". That declares the array <target>, for
# `static_plugins` in lamina_load_options.
function(lamina_add_static_plugins target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARTIFACTS;PLUGINS")
  _lamina_check_arguments(lamina_add_static_plugins)
  _lamina_compile_plugins(${target} ${target} parts)
  file(CONFIGURE OUTPUT ${target}.lamina/include/${target}.h @ONLY CONTENT [[
#pragma once
#include <lamina/runtime.h>
#ifdef __cplusplus
extern "C" const lamina_static_plugin @target@[];
#else
extern const lamina_static_plugin @target@[];
#endif
]])
  # An archive of C++ has CMake link the C++ library, even into a program that is written in C.
  list(POP_BACK parts entries)
  add_library(${target} STATIC $<TARGET_OBJECTS:${entries}>)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${target} INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/${target}.lamina/include)
  # From an archive, the linker would not take a file that only registers layers.
  foreach(part IN LISTS parts)
    target_link_libraries(${target} INTERFACE ${part} $<TARGET_OBJECTS:${part}>)
  endforeach()
  target_link_libraries(${target} INTERFACE Lamina::runtime)
endfunction()

macro(_lamina_check_arguments function)
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function} does not take ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT target MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "${function} names a C array after ${target}, so that must be an identifier")
  endif()
endmacro()

# The folder of the sources that come with Lamina.
function(_lamina_sources result)
  get_filename_component(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../share/lamina/source ABSOLUTE)
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

# Names come from a file, so they enter generated code only as escapes.
function(_lamina_string_literal result text)
  string(HEX "${text}" bytes)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  set(${result} "\"${bytes}\"" PARENT_SCOPE)
endfunction()

# Sets the bits of a mask for a JSON list of element types, which are numbered as in lamina/abi/base.h.
function(_lamina_add_dtypes mask names)
  set(bits "${${mask}} + 0")
  set(number 0)
  foreach(name - float32 uint8 int8 uint16 int16 int32 int64 - bool - float64 uint32 uint64)
    if(names MATCHES "\"${name}\"")
      string(APPEND bits " | 1 << ${number}")
    endif()
    math(EXPR number "${number} + 1")
  endforeach()
  math(EXPR bits "${bits}")
  set(${mask} ${bits} PARENT_SCOPE)
endfunction()

# Asks `lamina` what arg_ARTIFACTS run. Sets `families` to the built-in plugins among that,
# `kernels_<family>` and `kernels_of_users` to initializers of UsedKernel (lamina/detail/linking.hpp),
# the masks `dtypes`, `dtypes_<family>` and `dtypes_of_users`, `precisions`, and the largest
# `most_max_rank`, `most_memories`, `most_units` and `most_states`.
macro(_lamina_read_artifacts)
  foreach(name families precisions dtypes kernels_of_users dtypes_of_users)
    set(${name} "")
  endforeach()
  foreach(field max_rank memories units states)
    set(most_${field} 0)
  endforeach()
  foreach(artifact IN LISTS arg_ARTIFACTS)
    cmake_path(ABSOLUTE_PATH artifact)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${artifact}")
    execute_process(COMMAND ${LAMINA_COMMAND} plugin used "${artifact}" --json
                    OUTPUT_VARIABLE used ERROR_VARIABLE complaint RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "`${LAMINA_COMMAND} plugin used` failed (${status}): ${complaint}")
    endif()
    foreach(field max_rank memories units states)
      string(JSON number GET "${used}" ${field})
      if(number GREATER most_${field})
        set(most_${field} ${number})
      endif()
    endforeach()
    string(JSON count LENGTH "${used}" kernels)
    while(count GREATER 0)
      math(EXPR count "${count} - 1")
      foreach(field plugin domain op precision dtypes only_copies)
        string(JSON used_${field} GET "${used}" kernels ${count} ${field})
      endforeach()
      set(owner of_users)
      if(used_plugin MATCHES "^lamina\\.([a-z_]+)$")
        if(EXISTS ${source}/plugins/${CMAKE_MATCH_1}/plugin.cpp)
          set(owner ${CMAKE_MATCH_1})
          list(APPEND families ${owner})
        endif()
      endif()
      if(owner STREQUAL of_users AND NOT arg_PLUGINS)
        message(WARNING "${artifact} needs the plugin \"${used_plugin}\": name its target in PLUGINS")
      endif()
      _lamina_string_literal(used_domain "${used_domain}")
      _lamina_string_literal(used_op "${used_op}")
      string(TOUPPER ${used_precision} used_precision)
      if(NOT used_only_copies)
        list(APPEND precisions ${used_precision})
      endif()
      _lamina_add_dtypes(dtypes "${used_dtypes}")
      _lamina_add_dtypes(dtypes_${owner} "${used_dtypes}")
      list(APPEND kernels_${owner} "{${used_domain}, ${used_op}, LAMINA_PRECISION_${used_precision}}")
    endwhile()
  endforeach()
endmacro()

# Makes the object library <part> of one plugin, whose entry point is then <part>_entry.
function(_lamina_compile_plugin part owner)
  set(kernels ${kernels_${owner}})
  set(used_kernels "")
  if(arg_ARTIFACTS)
    list(APPEND kernels [[{"", "", -1}]])  # An array must not be empty.
    list(REMOVE_DUPLICATES kernels)
    list(SORT kernels)
    list(JOIN kernels ", " kernels)
    set(used_kernels "#define LAMINA_USED_KERNELS ${kernels}")
  endif()
  if(CMAKE_SYSTEM_NAME STREQUAL Generic)
    string(APPEND used_kernels "\n#define LAMINA_DTYPES_OF_PLUGIN (${dtypes_${owner}} + 0)")
  endif()
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${target}.lamina/${part}.h)
  file(CONFIGURE OUTPUT ${header} @ONLY CONTENT [[
#define lamina_plugin_entry @part@_entry
#define LAMINA_PLUGIN_NAMESPACE @part@
@used_kernels@
]])
  lamina_add_kernel_library(${part} OBJECT ${ARGN})
  target_compile_options(${part} PRIVATE "--include=${header}" -ffunction-sections -fdata-sections)
endfunction()

# Compiles the plugins of arg_ARTIFACTS and arg_PLUGINS, and the array of their entry points. Returns
# the object libraries, and sets `built_in_parts`, and what _lamina_read_artifacts() finds for all.
function(_lamina_compile_plugins target array result)
  _lamina_sources(source)
  _lamina_read_artifacts()
  set(parts "")
  foreach(plugin IN LISTS arg_PLUGINS)
    string(REGEX REPLACE "^lamina\\." "" family "${plugin}")
    if(NOT TARGET "${plugin}")
      if(NOT EXISTS "${source}/plugins/${family}/plugin.cpp")
        message(FATAL_ERROR "${plugin} is neither a target of lamina_add_plugin() nor a built-in plugin")
      endif()
      list(APPEND families ${family})
      continue()
    endif()
    get_target_property(folder ${plugin} SOURCE_DIR)
    get_target_property(sources ${plugin} SOURCES)
    set(paths "")
    foreach(path IN LISTS sources)
      cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${folder}")
      list(APPEND paths "${path}")
    endforeach()
    string(MAKE_C_IDENTIFIER ${target}_${plugin} part)
    _lamina_compile_plugin(${part} of_users ${paths})
    target_include_directories(${part} PRIVATE $<TARGET_PROPERTY:${plugin},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${part} PRIVATE $<TARGET_PROPERTY:${plugin},COMPILE_DEFINITIONS>)
    target_compile_options(${part} PRIVATE $<TARGET_PROPERTY:${plugin},COMPILE_OPTIONS>)
    get_target_property(libraries ${plugin} LINK_LIBRARIES)
    target_link_libraries(${part} PUBLIC ${libraries})
    list(APPEND parts ${part})
  endforeach()

  set(built_in_parts "")
  list(REMOVE_DUPLICATES families)
  list(SORT families)
  foreach(family IN LISTS families)
    set(part ${target}_lamina_${family})
    file(GLOB_RECURSE sources ${source}/plugins/${family}/*.cpp)
    _lamina_compile_plugin(${part} ${family} ${sources})
    set_target_properties(${part} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_include_directories(${part} PRIVATE ${source}/plugins)
    target_compile_definitions(${part} PRIVATE LAMINA_VERSION="${Lamina_VERSION}")
    list(APPEND built_in_parts ${part})
  endforeach()
  list(APPEND parts ${built_in_parts})

  set(declarations "")
  set(entries "")
  foreach(part IN LISTS parts)
    string(APPEND declarations "const lamina_plugin* ${part}_entry();\n")
    string(APPEND entries "${part}_entry, ")
  endforeach()
  set(list ${CMAKE_CURRENT_BINARY_DIR}/${target}.lamina/plugins.cpp)
  file(CONFIGURE OUTPUT ${list} @ONLY CONTENT [[
#include <lamina/runtime.h>
extern "C" {
@declarations@
extern const lamina_static_plugin @array@[] = {@entries@nullptr};
}
]])
  add_library(${target}_entries OBJECT ${list})
  target_link_libraries(${target}_entries PRIVATE Lamina::sdk)

  set(${result} ${parts} ${target}_entries PARENT_SCOPE)
  foreach(name built_in_parts precisions dtypes most_max_rank most_memories most_units most_states)
    set(${name} ${${name}} PARENT_SCOPE)
  endforeach()
endfunction()
