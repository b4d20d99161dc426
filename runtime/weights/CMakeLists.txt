# They speak the pipeline's messages, and it calls them, so they are one library with it.
target_sources(baton_runtime PRIVATE pieces.cpp weight_cache.cpp weight_fetch.cpp weight_server.cpp)
