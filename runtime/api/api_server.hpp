#pragma once

#include <atomic>
#include <stop_token>

#include "runtime/api/access.hpp"
#include "runtime/api/completion.hpp"

namespace baton {

struct ApiOptions {
  Address listen{"127.0.0.1", 8080};
  std::string key;        // required off loopback
  int queue_limit = 256;  // requests that may wait for a stream
  Seconds keep_alive{5};  // the longest that a stream stays silent
};

// The OpenAI-compatible API.
class ApiServer {
 public:
  // Binds, and answers 503 until serve(). Throws InputError for a bad or missing key, and Error if
  // the address cannot be bound.
  explicit ApiServer(const ApiOptions& options);

  const Address& address() const { return http_.address(); }

  // Answers requests until `stop`; then ends those that are open and
  // stops listening. If the pipeline fails it does the same, and throws Error. Call it once.
  void serve(Pipeline& pipeline, const ServedModel& model, const std::stop_token& stop);

 private:
  HttpResponse answer(const HttpRequest& request);

  ApiOptions options_;
  Access access_;
  Metrics metrics_;
  std::atomic<const Service*> service_ = nullptr;
  HttpServer http_;
};

}  // namespace baton
