# The copy of Eigen's headers that lies beside this file, for machines that have none.
if(NOT TARGET Eigen3::Eigen)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${CMAKE_CURRENT_LIST_DIR})
endif()
