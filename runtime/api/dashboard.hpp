#pragma once

#include <mutex>

#include "runtime/api/http_server.hpp"
#include "runtime/api/served_model.hpp"
#include "runtime/pipeline/engine.hpp"

namespace baton {

// What the built-in page is made of and asks for. It learns of the cluster as `baton status` does.
// Any number of threads may use it at once.
class Dashboard {
 public:
  // The page's own files, which hold no data and so need no key. Nothing for another request.
  static std::optional<HttpResponse> file(const HttpRequest& request);

  // Without a key, any user of this machine could retire a node, so none may.
  Dashboard(const Pipeline& pipeline, bool has_key) : pipeline_(pipeline), has_key_(has_key) {}

  HttpResponse state(const EngineStatus& engine, const ServedModel& model);

  // Returns once the node is retired. Throws HttpError.
  HttpResponse retire(const HttpRequest& request) const;

  void stop_waiting() { stop_.request_stop(); }

 private:
  const Pipeline& pipeline_;
  bool has_key_;
  std::stop_source stop_;
  std::mutex mutex_;
  std::string cluster_status_;  // shared by all viewers for a moment
  Instant stale_at_;
};

}  // namespace baton
