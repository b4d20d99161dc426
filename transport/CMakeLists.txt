find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

baton_library(transport
  # Connections
  channel.cpp cluster_key.cpp frame.cpp link.cpp listener.cpp mailbox.cpp network.cpp tls.cpp
  # Groups
  channel_mesh.cpp group_watch.cpp process_group.cpp reduce.cpp tcp_collectives.cpp)
target_include_directories(baton_transport SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
# Asio 1.22 does not find standard coroutines under Clang by itself.
target_compile_definitions(baton_transport PRIVATE ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)
# GCC takes the allocator of Asio's coroutine frames, once inlined, for a mismatch.
target_compile_options(baton_transport PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-mismatched-new-delete>)
target_link_libraries(baton_transport PUBLIC baton::base PRIVATE OpenSSL::SSL)
set_source_files_properties(reduce.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

if(BATON_NCCL_FOUND)
  baton_library(nccl nccl_collectives.cpp)
  target_include_directories(baton_nccl SYSTEM PRIVATE ${BATON_NCCL_INCLUDES})
  target_link_libraries(baton_nccl PUBLIC baton::transport PRIVATE ${BATON_NCCL_LIBRARIES})
endif()
