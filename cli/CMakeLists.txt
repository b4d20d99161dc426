find_package(CLI11 2 REQUIRED)

baton_program(baton bench.cpp cache.cpp chat.cpp console.cpp demo.cpp import.cpp init.cpp main.cpp
              manifest.cpp nodes.cpp plan.cpp probe.cpp retire.cpp run.cpp serve.cpp served.cpp
              setup.cpp status.cpp up.cpp worker.cpp)
target_link_libraries(baton PRIVATE baton::api baton::launch CLI11::CLI11
                      nlohmann_json::nlohmann_json)
target_compile_definitions(baton PRIVATE BATON_VERSION="${PROJECT_VERSION}")
if(BATON_NCCL)
  target_link_libraries(baton PRIVATE baton::nccl)
  set_source_files_properties(worker.cpp PROPERTIES COMPILE_DEFINITIONS BATON_WITH_NCCL)
endif()
target_compile_options(baton PRIVATE -O0) # nothing here is hot, and CLI11 is slow to optimise

file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set(ggml_libraries "$ORIGIN/${to_libraries}/baton/ggml/lib")
if(NOT BATON_GGML_PREFIX)
  set(ggml_libraries "${GGML_LIB_DIR}")
endif()
set_target_properties(baton PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
                      INSTALL_RPATH "${ggml_libraries}")
install(TARGETS baton)
