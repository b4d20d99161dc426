#pragma once

#include <atomic>
#include <set>
#include <stop_token>

#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/stage_runner.hpp"
#include "runtime/pipeline/worker.hpp"
#include "transport/process_group.hpp"

namespace baton {

// One coordinator's dealings with a worker, on a thread that also does the stage's computing. Any
// failure is reported to the coordinator and ends the session, which frees the stage.
class WorkerSession {
 public:
  WorkerSession(WorkerContext& worker, Connection coordinator);
  ~WorkerSession();

  bool has_ended() const { return ended_; }

 private:
  void serve();
  void handle(const Frame& frame);
  Welcome welcome() const;
  ModelOpened open_model(const OpenModel& request);
  NodeCaps probe(const Probe& request) const;
  void load(const Load& request, std::uint32_t epoch);
  void run(Step step);
  void report(Failure::Cause cause, const char* message);

  WorkerContext& worker_;
  BlockingQueue<Arrival> inbox_;  // from the coordinator and from the neighbouring ranks
  BlockingQueue<Frame> skips_;    // kept apart, so that they overtake the steps
  std::set<std::uint64_t> skipped_steps_;
  std::stop_source coordinator_gone_;
  Connection coordinator_;

  std::unique_lock<std::timed_mutex> lease_;
  std::optional<TensorSource> model_;
  std::optional<ProcessGroup> group_;
  std::optional<StageRunner> stage_;
  std::uint32_t epoch_ = 0;

  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace baton
