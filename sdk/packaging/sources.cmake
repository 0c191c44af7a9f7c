# share/lamina/source has what lamina_add_static_plugins() and lamina_add_firmware() compile. The
# headers of other libraries come along, since a cross compiler does not search the system's.
set(source_tree ${PROJECT_BINARY_DIR}/share/lamina/source)

# Installs a file or a folder. The build tree, which serves as an installation too, gets a link.
function(lamina_ship_source path destination)
  cmake_path(GET path FILENAME name)
  file(MAKE_DIRECTORY ${source_tree}/${destination})
  file(CREATE_LINK ${path} ${source_tree}/${destination}/${name} SYMBOLIC)
  if(IS_DIRECTORY ${path})
    install(DIRECTORY ${path} DESTINATION share/lamina/source/${destination} COMPONENT toolchain
            PATTERN CMakeLists.txt EXCLUDE PATTERN linux EXCLUDE)
  else()
    install(FILES ${path} DESTINATION share/lamina/source/${destination} COMPONENT toolchain)
  endif()
endfunction()

foreach(folder base graph registry artifact planning runtime)
  lamina_ship_source(${PROJECT_SOURCE_DIR}/core/${folder} core)
endforeach()
lamina_ship_source(${PROJECT_SOURCE_DIR}/plugins .)
lamina_ship_source(${PROJECT_SOURCE_DIR}/sdk/kernels .)
lamina_ship_source(${PROJECT_BINARY_DIR}/core/artifact/artifact_generated.h third_party)
foreach(header fmt/core.h flatbuffers/flatbuffers.h xxhash.h)
  string(REGEX MATCH "^[^/]+" name ${header})
  string(MAKE_C_IDENTIFIER LAMINA_FOLDER_OF_${name} folder)
  find_path(${folder} ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  lamina_ship_source(${${folder}}/${name} third_party)
endforeach()
# An installation has Highway and Eigen in folders of their own.
file(CREATE_LINK ${LAMINA_HIGHWAY_DIR}/hwy ${source_tree}/third_party/hwy SYMBOLIC)
