baton_test(simulation SOURCES scenario.cpp simulated_coordinator.cpp simulated_network.cpp
           simulated_worker.cpp simulation_test.cpp LIBRARIES baton::runtime)
target_compile_options(test_simulation PRIVATE -O1) # here the test's own code is the hot part
