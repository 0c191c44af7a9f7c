# What makes an installation stand on its own, and its packages. There are two components: `runtime`
# runs artifacts, and `toolchain` makes them and builds plugins.
configure_file(lamina.pc.in lamina.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lamina.pc DESTINATION lib/pkgconfig COMPONENT toolchain)

if(LAMINA_RUNTIME_ONLY)
  install(TARGETS lamina DESTINATION bin COMPONENT runtime)
  set(CPACK_COMPONENTS_ALL runtime)
elseif(CMAKE_CROSSCOMPILING)
  install(TARGETS lamina DESTINATION bin COMPONENT toolchain)
else()
  install(TARGETS lamina RUNTIME_DEPENDENCY_SET needed DESTINATION bin COMPONENT toolchain)
  install(RUNTIME_DEPENDENCY_SET needed DESTINATION lib/lamina COMPONENT toolchain
          PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|[a-z]+san)\\.so")
endif()

if(NOT LAMINA_RUNTIME_ONLY)
  find_package(Eigen3 REQUIRED NO_MODULE)
  get_target_property(eigen Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
  write_basic_package_version_file(Eigen3ConfigVersion.cmake VERSION ${Eigen3_VERSION}
                                   COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
  install(DIRECTORY ${eigen}/Eigen DESTINATION share/lamina/eigen COMPONENT toolchain)
  install(FILES Eigen3Config.cmake ${CMAKE_CURRENT_BINARY_DIR}/Eigen3ConfigVersion.cmake
          DESTINATION share/lamina/eigen COMPONENT toolchain)
endif()

# Highway is used as headers only, so this machine's copy serves every architecture.
find_path(LAMINA_HIGHWAY_DIR hwy/highway.h PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
install(DIRECTORY ${LAMINA_HIGHWAY_DIR}/hwy DESTINATION share/lamina/highway COMPONENT toolchain
        PATTERN contrib EXCLUDE PATTERN tests EXCLUDE)

if(NOT LAMINA_RUNTIME_ONLY)
  include(sources.cmake)
endif()

# The notices of what is compiled in or comes along, as Debian and Ubuntu keep them.
function(lamina_install_notices component)
  foreach(name IN LISTS ARGN)
    install(FILES /usr/share/doc/lib${name}-dev/copyright DESTINATION share/lamina/notices
            RENAME ${name}.txt COMPONENT ${component} OPTIONAL)
  endforeach()
endfunction()
lamina_install_notices(runtime boost eigen3 flatbuffers fmt hwy xxhash)
lamina_install_notices(toolchain cli11 protozero stb yaml-cpp)
# The decoders, and what libtiff brings with it. Ubuntu names its libjpeg otherwise than Debian.
lamina_install_notices(toolchain jpeg62-turbo jpeg-turbo8 png tiff webp netpbm minizip deflate jbig
                       lerc lzma zstd)
install(FILES /usr/share/doc/zlib1g-dev/copyright DESTINATION share/lamina/notices RENAME zlib.txt
        COMPONENT toolchain OPTIONAL)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME lamina)
set(CPACK_PACKAGE_VENDOR Lamina)
set(CPACK_PACKAGE_CONTACT "The Lamina project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "neural networks on edge processors")
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENT_RUNTIME_DESCRIPTION "The library and the built-in plugins that run a .lam file.")
set(CPACK_COMPONENT_TOOLCHAIN_DESCRIPTION "The lamina command, and all that plugins are built with.")
set(CPACK_COMPONENT_TOOLCHAIN_DEPENDS runtime)

# Unpacked in one place, the two archives make one installation.
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/generators.cmake)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_TOOLCHAIN_PACKAGE_RECOMMENDS "cmake, g++, make")
# A board's runtime package has a `lamina` of its own.
set(CPACK_DEBIAN_TOOLCHAIN_PACKAGE_REPLACES lamina-runtime)
if(CMAKE_CROSSCOMPILING)
  string(REPLACE aarch64 arm64 architecture ${CMAKE_SYSTEM_PROCESSOR})
  string(REPLACE armv7l armhf architecture ${architecture})
  string(REPLACE x86_64 amd64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
  string(REGEX MATCH "^[0-9]+" compiler ${CMAKE_CXX_COMPILER_VERSION})
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6, libstdc++6 (>= ${compiler})")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS /usr/lib/lamina)
endif()
include(CPack)
