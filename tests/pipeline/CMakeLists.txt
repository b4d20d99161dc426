baton_test(pipeline SOURCES engine_test.cpp messages_test.cpp pipeline_test.cpp scheduler_test.cpp survey_test.cpp
           LIBRARIES baton::runtime)
