baton_test(probe SOURCES probe_test.cpp LIBRARIES baton::probe)
