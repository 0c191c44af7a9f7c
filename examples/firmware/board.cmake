set(BOARD mps3-an547 CACHE STRING "The folder of a board: mps3-an547 or versal-r5")

# Makes the executable `image` of these sources, with the start-up code and the memory map of BOARD.
function(add_image)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB board_sources ${here}/${BOARD}/*.cpp)
  add_executable(image ${ARGN} ${here}/start.cpp ${board_sources})
  target_include_directories(image PRIVATE ${here})
  target_link_directories(image PRIVATE ${here}/${BOARD})
  target_link_options(image PRIVATE -T${here}/image.ld)
  if(BOARD STREQUAL versal-r5)
    add_custom_command(TARGET image POST_BUILD VERBATIM
      COMMAND ${CMAKE_CXX_COMPILER} --target=aarch64-none-elf -fuse-ld=lld -nostdlib
              -Wl,-N,--image-base=0x400000 ${here}/versal-r5/wake.s -o wake.elf)
  endif()
endfunction()
