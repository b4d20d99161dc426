#pragma once

#include <array>
#include <map>
#include <mutex>

#include "runtime/pipeline/engine.hpp"

namespace baton {

// What the server counts. Any number of threads may use it at once.
class Metrics {
 public:
  void count_request(int status);
  void time_first_token(Seconds wait);

  // In Prometheus's text format.
  std::string text(const EngineStatus& engine) const;

 private:
  static constexpr std::array bucket_seconds{0.025, 0.05, 0.1,  0.25, 0.5,   1.0,  2.5,
                                             5.0,   10.0, 30.0, 60.0, 120.0, 300.0};

  mutable std::mutex mutex_;
  std::map<int, std::uint64_t> requests_;                            // by status
  std::array<std::uint64_t, bucket_seconds.size()> first_within_{};  // cumulative
  std::uint64_t first_tokens_ = 0;
  Seconds first_token_wait_{};
};

}  // namespace baton
