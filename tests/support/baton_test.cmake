find_package(doctest REQUIRED)

add_library(baton_test_support STATIC ${CMAKE_CURRENT_LIST_DIR}/main.cpp)
baton_compile_options(baton_test_support)
target_link_libraries(baton_test_support PUBLIC baton::base doctest::doctest)

# baton_test(NAME SOURCES ... LIBRARIES ...) adds the program test_NAME. Exit code 77 is a skip.
function(baton_test name)
  cmake_parse_arguments(test "" "" "SOURCES;LIBRARIES" ${ARGN})
  baton_program(test_${name} ${test_SOURCES})
  # Tests spend their time in the libraries, and compile several times faster unoptimised.
  target_compile_options(test_${name} PRIVATE -O0)
  target_link_libraries(test_${name} PRIVATE baton_test_support ${test_LIBRARIES})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()
