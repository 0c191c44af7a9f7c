# Layers that are written in Python. Neither file needs Python to build, and a board has neither.
set(folder lib/lamina/python)
add_library(lamina_python_bridge MODULE bridge.cpp worker_process.cpp)
target_link_libraries(lamina_python_bridge PRIVATE Lamina::sdk ${CMAKE_DL_LIBS})
target_link_options(lamina_python_bridge PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(lamina_python_bridge PROPERTIES
                      PREFIX "" OUTPUT_NAME bridge LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
configure_file(worker.py ${PROJECT_BINARY_DIR}/${folder}/worker.py COPYONLY)
install(TARGETS lamina_python_bridge DESTINATION ${folder} COMPONENT toolchain)
install(FILES worker.py DESTINATION ${folder} COMPONENT toolchain)
