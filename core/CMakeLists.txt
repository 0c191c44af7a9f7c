# A static library of the current folder's sources. Headers are included as "core/<folder>/...".
function(lamina_core_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(lamina_${name} STATIC ${sources})
  target_include_directories(lamina_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(lamina_${name} PRIVATE -ffunction-sections -fdata-sections)
  target_link_libraries(lamina_${name} PUBLIC Lamina::sdk ${ARGN})
endfunction()

# For files that a board carries and runs only while it loads a model.
function(lamina_favour_size)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endfunction()

# Leaves a target unoptimised, which is quicker to build, but for the sources of the given names.
function(lamina_optimise_only target)
  target_compile_options(${target} PRIVATE -O0)
  get_target_property(hot ${target} SOURCES)
  list(JOIN ARGN | names)
  list(FILTER hot INCLUDE REGEX "/(${names})\\.cpp$")
  set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
endfunction()

# Each folder uses only those before it.
set(folders graph registry artifact runtime interpreter)
if(NOT LAMINA_RUNTIME_ONLY)
  list(APPEND folders target simulator import rewrite quantize schedule)
endif()
list(APPEND folders toolchain)
if(NOT LAMINA_RUNTIME_ONLY)
  list(APPEND folders validator scaffold ort)
endif()
list(APPEND folders cli)
foreach(folder IN LISTS folders)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
