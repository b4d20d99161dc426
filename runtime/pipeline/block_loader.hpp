#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <variant>

#include "base/blocking_queue.hpp"
#include "runtime/pipeline/stage_meter.hpp"

namespace baton {

using MakeBlock = std::function<std::unique_ptr<BlockRunner>(const BlockSpec&)>;

// Loads and frees blocks, in order, on a thread of its own, so that neither holds up a step.
class BlockLoader {
 public:
  using Outcome = std::variant<std::unique_ptr<BlockRunner>, Failure>;

  struct Job {
    std::vector<std::unique_ptr<BlockRunner>> to_free;  // once the new block has been made
    MakeBlock make;                                     // empty if there is none to load
    BlockSpec spec;
    std::stop_token stop;
    std::function<void(Outcome)> finish;  // on the loader's thread
  };

  explicit BlockLoader(StageMeter& meter) : meter_(meter), thread_([this] { work(); }) {}
  ~BlockLoader() { jobs_.push(std::nullopt); }

  void add(Job job) { jobs_.push(std::move(job)); }

 private:
  void work();
  Outcome load(Job& job);

  StageMeter& meter_;
  BlockingQueue<std::optional<Job>> jobs_;
  std::jthread thread_;
};

}  // namespace baton
