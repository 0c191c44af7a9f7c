# Joins the report's page, style and scripts into one string, in report_template.hpp.
foreach(part report.css drawing.js layers.js charts.js pictures.js report.js report.html)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${part})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${part} ${part})
endforeach()
string(CONFIGURE "${report.html}" page @ONLY)
file(CONFIGURE OUTPUT report_template.hpp @ONLY
     CONTENT "#pragma once\ninline constexpr char report_template[] = R\"page(@page@)page\";\n")
target_include_directories(lamina_diagnose PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
