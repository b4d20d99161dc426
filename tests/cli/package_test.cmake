# Installs baton, moves the installation, and then uses its program and its CMake package.
set(work "${BUILD}/package-test")
file(REMOVE_RECURSE "${work}")

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${work}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(WRITE "${work}/user/CMakeLists.txt" "
  cmake_minimum_required(VERSION 4.4)
  project(user CXX)
  find_package(baton REQUIRED)
  add_executable(user \"${SOURCE}/examples/three_node_local.cpp\")
  target_link_libraries(user baton::runtime)")
run(${CMAKE_COMMAND} --install "${BUILD}" --prefix "${work}/installed")
file(RENAME "${work}/installed" "${work}/moved")
run("${work}/moved/bin/baton" probe)
run(${CMAKE_COMMAND} -S user -B user/build "-DCMAKE_PREFIX_PATH=${work}/moved"
    "-Dggml_DIR=${GGML_DIR}" "-DCMAKE_CXX_FLAGS=${CXX_FLAGS}")
run(${CMAKE_COMMAND} --build user/build)
run("${work}/user/build/user")
file(REMOVE_RECURSE "${work}")
