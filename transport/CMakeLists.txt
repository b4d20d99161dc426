find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

baton_library(transport cluster_key.cpp frame.cpp link.cpp listener.cpp mailbox.cpp network.cpp
              process_group.cpp tls.cpp)
target_include_directories(baton_transport SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
# Asio 1.22 does not find standard coroutines under Clang by itself.
target_compile_definitions(baton_transport PRIVATE ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)
target_link_libraries(baton_transport PUBLIC baton::base PRIVATE OpenSSL::SSL)
