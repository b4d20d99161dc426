baton_library(base address.cpp error.cpp file.cpp read_queue.cpp subnet.cpp subprocess.cpp
              uncached_file.cpp units.cpp user_dirs.cpp)
target_link_libraries(baton_base PUBLIC fmt::fmt Threads::Threads)
