#pragma once

#include <stop_token>

#include "runtime/api/completion_request.hpp"
#include "runtime/api/dashboard.hpp"
#include "runtime/api/metrics.hpp"

namespace baton {

// What all requests share.
struct Service {
  Engine& engine;
  const ServedModel& model;
  Metrics& metrics;
  std::stop_token stop;
  Seconds keep_alive;  // the longest that a stream stays silent
  Dashboard& dashboard;
};

// Runs a request. A stream's response comes at once, and counts itself in the metrics when it ends.
// Throws what describe_failure() describes.
HttpResponse complete(const Service& service, CompletionRequest request,
                      std::function<bool()> client_left);

// The exception being handled, as a client should hear of it.
HttpError describe_failure();

}  // namespace baton
