# They speak the pipeline's messages, and it calls them, so they are one library with it.
target_sources(baton_runtime PRIVATE driven_block.cpp driver.cpp)
