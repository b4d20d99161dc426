baton_test(kernels SOURCES attention_test.cpp delta_test.cpp product_test.cpp rows_test.cpp
                          test_graph.cpp
           LIBRARIES baton::kernels ${CMAKE_DL_LIBS})
set_source_files_properties(test_graph.cpp PROPERTIES COMPILE_OPTIONS -O2)
baton_compile_apart(product_test.cpp)
