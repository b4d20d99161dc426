baton_test(probe SOURCES link_sample_test.cpp probe_test.cpp LIBRARIES baton::probe)
