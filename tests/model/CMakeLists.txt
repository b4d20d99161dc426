baton_test(model
  SOURCES cache_test.cpp logits_test.cpp refusal_test.cpp reference_model.cpp sharing_test.cpp
  LIBRARIES baton::model)
set_source_files_properties(reference_model.cpp PROPERTIES COMPILE_OPTIONS -O2)
baton_compile_apart(cache_test.cpp refusal_test.cpp)
