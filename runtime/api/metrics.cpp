#include "runtime/api/metrics.hpp"

namespace baton {

void Metrics::count_request(int status) {
  const std::scoped_lock lock(mutex_);
  ++requests_[status];
}

void Metrics::time_first_token(Seconds wait) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < bucket_seconds.size(); ++i) {
    if (wait.count() <= bucket_seconds[i]) ++first_within_[i];
  }
  ++first_tokens_;
  first_token_wait_ += wait;
}

std::string Metrics::text(const EngineStatus& engine) const {
  std::string text;
  std::string_view name;
  const auto family = [&](std::string_view new_name, const char* type, const char* help) {
    name = new_name;
    text += fmt::format("# HELP baton_{0} {1}\n# TYPE baton_{0} {2}\n", name, help, type);
  };
  const auto sample = [&](std::string_view suffix, auto value) {
    text += fmt::format("baton_{}{} {}\n", name, suffix, value);
  };
  const auto single = [&](std::string_view new_name, auto value, const char* help) {
    family(new_name, new_name.ends_with("_total") ? "counter" : "gauge", help);
    sample("", value);
  };

  const SchedulerCounts& counts = engine.counts;
  single("requests_running", counts.running, "Requests that hold a stream.");
  single("requests_waiting", counts.waiting, "Requests in the queue.");
  single("prompt_tokens_total", counts.prompt_tokens, "Tokens of prompts.");
  single("cached_tokens_total", counts.reused_tokens, "Tokens of prompts found in the cache.");
  single("pooled_tokens_total", counts.pooled_tokens, "Tokens of prompts from a prefill pool.");
  single("generated_tokens_total", counts.generated_tokens, "Tokens of replies.");
  single("drafted_tokens_total", counts.drafted_tokens, "Tokens guessed by speculation.");
  single("accepted_tokens_total", counts.accepted_tokens, "Guessed tokens that the model chose.");
  single("recomputed_tokens_total", counts.recomputed_tokens, "Tokens whose cache was lost.");
  single("up", engine.failure ? 0 : 1, "Whether requests are taken.");
  family("stage_busy_seconds_total", "counter", "Time spent computing, by stage in layer order.");
  for (std::size_t stage = 0; stage < engine.stage_busy.size(); ++stage) {
    sample(fmt::format("{{stage=\"{}\"}}", stage), engine.stage_busy[stage].count());
  }

  const std::scoped_lock lock(mutex_);
  family("requests_total", "counter", "Ended POST requests, by status; 499 if the client left.");
  for (const auto& [status, count] : requests_) {
    sample(fmt::format("{{status=\"{}\"}}", status), count);
  }
  family("time_to_first_token_seconds", "histogram", "From submission, with any time queued.");
  for (std::size_t i = 0; i < bucket_seconds.size(); ++i) {
    sample(fmt::format("_bucket{{le=\"{}\"}}", bucket_seconds[i]), first_within_[i]);
  }
  sample("_bucket{le=\"+Inf\"}", first_tokens_);
  sample("_sum", first_token_wait_.count());
  sample("_count", first_tokens_);
  return text;
}

}  // namespace baton
