include(${PROJECT_SOURCE_DIR}/cmake/httplib.cmake)

baton_library(api access.cpp api_server.cpp completion.cpp completion_request.cpp
              completion_writer.cpp dashboard.cpp http_server.cpp metrics.cpp reply_reader.cpp
              request_body.cpp served_model.cpp)
target_link_libraries(baton_api PUBLIC baton::runtime
                      PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
baton_use_httplib(baton_api)
baton_embed(baton_api dashboard/chat.js dashboard/cluster.js dashboard/index.html dashboard/page.js
            dashboard/style.css)
