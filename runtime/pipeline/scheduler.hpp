#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "runtime/pipeline/request.hpp"
#include "runtime/pipeline/step.hpp"

namespace baton {

struct SchedulerCounts {
  int running = 0;
  int waiting = 0;

  // Since the start.
  std::uint64_t prompt_tokens = 0;
  std::uint64_t reused_tokens = 0;  // of those, found in the cache
  std::uint64_t generated_tokens = 0;
  std::uint64_t drafted_tokens = 0;
  std::uint64_t accepted_tokens = 0;  // of those drafted
};

// Decides what goes into the pipeline next. It does no I/O and knows every request's tokens.
class Scheduler {
 public:
  // With every stream decoding, `decode_batch` of them share a step.
  Scheduler(const Workload& workload, int stages, int decode_batch = 1);

  // Requests beyond the workload's streams wait their turn. Throws InputError.
  RequestId submit(Request request);

  // Holds back decoding until every admitted prompt is through, so that the two can be timed apart.
  void separate_phases() { separate_phases_ = true; }

  // Nothing while the pipeline is full, or all requests are waiting for a token.
  std::optional<Step> next_step();

  // Takes the result of the oldest step in flight. Throws Error if it is not that.
  std::vector<Generated> complete(const StepResult& result);

  bool idle() const { return waiting_.empty() && running_.empty(); }

 private:
  struct Sequence {
    RequestId id;
    Request request;
    std::vector<Token> tokens;  // the prompt, then the reply
    int sent = 0;               // how many of them have entered the pipeline

    int unsent() const { return static_cast<int>(tokens.size()) - sent; }
    bool has_replied() const { return tokens.size() > request.prompt.size(); }
  };
  struct Flight {
    std::uint64_t id;
    std::vector<Run> runs;
  };

  void admit();
  std::vector<int> slots_by_age() const;
  void add_run(Step& step, int slot);
  Generated accept(int slot, Token token);

  Workload workload_;
  int stages_;
  int decode_groups_;
  bool separate_phases_ = false;
  std::deque<Sequence> waiting_;
  std::map<int, Sequence> running_;  // by slot
  std::deque<Flight> flights_;
  RequestId next_request_ = 0;
  std::uint64_t next_step_ = 0;
};

}  // namespace baton
