# Applies BATON_SANITIZE to everything that is compiled here.
set(BATON_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(BATON_SANITIZE)
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=${BATON_SANITIZE} -fno-sanitize-recover=all"
         " -fno-omit-frame-pointer -g1 -D_GLIBCXX_ASSERTIONS")
endif()
if(BATON_SANITIZE MATCHES undefined)
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=float-cast-overflow") # GCC leaves it out
endif()
if(BATON_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  string(APPEND CMAKE_CXX_FLAGS " -Wno-tsan") # about Asio's fences, on which baton does not rely
endif()
