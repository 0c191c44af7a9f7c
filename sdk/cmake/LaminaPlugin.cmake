# lamina_add_plugin(<target> <source>...) builds a plugin that exports only its entry point.
#
# A source that defines HWY_TARGET_INCLUDE is compiled by Highway for each instruction set (see
# lamina/kernels/simd.hpp). That macro may name the file alone, or from the current source folder.
#
# A source whose name ends in _avx2, _avxvnni, _avx512, _avx512vnni, _neon, _neondot or _neoni8mm is
# compiled for that instruction set, and left out on other architectures. _neon serves both 64-bit
# and 32-bit Arm. Call into such a source only where the tile's or the host's `isa` allows, and give
# it no static initialisers: they would run on every CPU.
#
# A bare core has no shared libraries. There the target only describes the plugin for
# lamina_add_firmware().
function(lamina_add_plugin target)
  if(CMAKE_SYSTEM_NAME STREQUAL Generic)
    lamina_add_kernel_library(${target} OBJECT ${ARGN})
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    set_property(DIRECTORY APPEND PROPERTY LAMINA_PLUGINS ${target})
    return()
  endif()
  lamina_add_kernel_library(${target} MODULE ${ARGN})
  target_link_options(${target} PRIVATE
                      "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
endfunction()

# lamina_add_kernel_library(<target> STATIC <source>...) builds code for several plugins to link.
function(lamina_add_kernel_library target kind)
  set(avx2 -mavx2 -mfma -mbmi -mbmi2 -mf16c)
  set(avxvnni ${avx2} -mavxvnni)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(avx512vnni ${avx512} -mavx512vnni)
  set(neon "")
  set(neondot -march=armv8.2-a+dotprod)
  set(neoni8mm -march=armv8.2-a+dotprod+i8mm)
  set(instruction_sets "")
  set(architecture_options "")
  if(CMAKE_SYSTEM_NAME STREQUAL Generic)
    # Cortex-M and Cortex-R have none of these.
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(instruction_sets avx2 avxvnni avx512 avx512vnni)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm)" AND CMAKE_SIZEOF_VOID_P EQUAL 4)
    set(instruction_sets neon)
    # Highway's headers name __fp16, which GCC has on 32-bit Arm only with this option.
    set(architecture_options $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-mfp16-format=ieee>)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(instruction_sets neon neondot neoni8mm)
  endif()

  # The linker keeps the first copy of an inline function, so the most portable files go first.
  set(sources ${ARGN})
  list(FILTER sources EXCLUDE REGEX "_(avx2|avxvnni|avx512|avx512vnni|neon|neondot|neoni8mm)\\.c(pp)?$")
  foreach(isa IN LISTS instruction_sets)
    set(tuned ${ARGN})
    list(FILTER tuned INCLUDE REGEX "_${isa}\\.c(pp)?$")
    set_property(SOURCE ${tuned} APPEND PROPERTY COMPILE_OPTIONS ${${isa}})
    set_property(SOURCE ${tuned} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
    list(APPEND sources ${tuned})
  endforeach()

  # Such a file includes itself, so its folder must be searched, and it cannot share a unity batch.
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    if(EXISTS "${path}")
      file(STRINGS "${path}" includes_itself REGEX "^#define +HWY_TARGET_INCLUDE" LIMIT_COUNT 1)
      if(includes_itself)
        cmake_path(GET path PARENT_PATH folder)
        set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS "-iquote${folder}")
        set_property(SOURCE "${source}" PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
      endif()
    endif()
  endforeach()

  add_library(${target} ${kind} ${sources})
  target_compile_options(${target} PRIVATE "-iquote${CMAKE_CURRENT_SOURCE_DIR}" ${architecture_options})
  target_link_libraries(${target} PRIVATE Lamina::sdk)
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  # A fused multiply-add rounds differently, and exact kernels must give the same bits everywhere.
  # The other two flags change no result, and let loops with comparisons and sqrt be vectorised.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fno-trapping-math -fno-math-errno
                                           $<$<NOT:$<CONFIG:Debug>>:-O3>)
endfunction()

# lamina_add_plugin_test(<target> [<source>...]) lets CTest run `lamina plugin check` on a plugin.
# The sources become a GoogleTest program, in which lamina/testing.hpp checks that plugin.
function(lamina_add_plugin_test target)
  if(CMAKE_SYSTEM_NAME STREQUAL Generic)
    return()
  endif()
  add_test(NAME ${target}_check COMMAND ${LAMINA_COMMAND} plugin check $<TARGET_FILE:${target}>)
  if(NOT ARGN)
    return()
  endif()
  find_package(GTest QUIET)
  if(NOT GTest_FOUND)
    message(STATUS "GoogleTest was not found, so ${ARGN} is not built")
    return()
  endif()
  add_executable(${target}_test ${ARGN})
  add_dependencies(${target}_test ${target})
  target_link_libraries(${target}_test PRIVATE Lamina::sdk GTest::gtest_main)
  target_compile_definitions(${target}_test PRIVATE LAMINA_COMMAND="${LAMINA_COMMAND}"
                             LAMINA_PLUGIN_LIBRARY="$<TARGET_FILE:${target}>")
  add_test(NAME ${target}_test COMMAND ${target}_test)
endfunction()
