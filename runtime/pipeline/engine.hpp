#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "base/blocking_queue.hpp"
#include "runtime/pipeline/pipeline.hpp"

namespace baton {

// Every stream is taken and the queue behind them is full.
class QueueFull : public Error {
 public:
  using Error::Error;
};

struct EngineStatus {
  std::optional<std::string> failure;  // why requests are refused for now, naming the node
  SchedulerCounts counts;
  std::vector<Seconds> stage_busy;  // computing since the start, in layer order
  std::deque<double> token_rates;   // of replies, in each of the last 300 seconds or so
};

// Drives a pipeline on a thread of its own, so that any number of threads may share it.
class Engine {
 public:
  // One request's tokens. Destroying it cancels the request. It must not outlive the engine.
  class Reply {
   public:
    Reply(const Reply&) = delete;
    Reply& operator=(const Reply&) = delete;
    ~Reply();

    // The next token; the last one has a `finish`. Nothing if the deadline passes first. Throws
    // Error if the request has failed.
    std::optional<Generated> next(Instant deadline);

   private:
    friend class Engine;
    Reply(Engine& engine, RequestId id) : engine_(engine), id_(id) {}

    Engine& engine_;
    RequestId id_;
    BlockingQueue<std::variant<Generated, Error>> events_;
  };

  // Nothing else may use `pipeline` meanwhile. At most `queue_limit` requests wait for a stream.
  Engine(Pipeline& pipeline, int queue_limit);
  ~Engine();

  // Throws InputError for a bad request, QueueFull, or Error while no pipeline can run.
  std::unique_ptr<Reply> submit(Request request);

  EngineStatus status() const;

  // Is stopped if the coordinator itself fails, which is for good.
  std::stop_token broken() const { return broken_.get_token(); }

 private:
  void deliver(const PipelineEvent& event);
  void sample_rate();
  void drive(const std::stop_token& stop);

  Pipeline& pipeline_;
  const Workload workload_;  // no change of plan alters its streams or context
  int queue_limit_;
  mutable std::mutex mutex_;
  std::vector<Request> submitted_;
  std::vector<RequestId> cancelled_;
  std::map<RequestId, Reply*> replies_;  // of the unfinished requests
  RequestId next_id_ = 0;
  EngineStatus status_;
  Instant sampled_at_ = Clock::now();
  double sampled_tokens_;
  std::stop_source broken_;
  std::jthread thread_;
};

}  // namespace baton
