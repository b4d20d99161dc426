find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

baton_library(transport cluster_key.cpp frame.cpp link.cpp listener.cpp mailbox.cpp network.cpp
              process_group.cpp tls.cpp)
target_include_directories(baton_transport SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_link_libraries(baton_transport PUBLIC baton::base PRIVATE OpenSSL::SSL)
