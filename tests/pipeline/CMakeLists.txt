baton_test(pipeline
  SOURCES cache_transfer_test.cpp engine_test.cpp groups_test.cpp messages_test.cpp
          pipeline_test.cpp pools_test.cpp recovery_test.cpp scheduler_test.cpp survey_test.cpp
          weights_test.cpp
  LIBRARIES baton::runtime)
baton_compile_apart(groups_test.cpp pipeline_test.cpp recovery_test.cpp)
