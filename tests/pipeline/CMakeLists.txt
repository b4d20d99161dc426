baton_test(pipeline SOURCES messages_test.cpp pipeline_test.cpp scheduler_test.cpp survey_test.cpp
           LIBRARIES baton::runtime)
