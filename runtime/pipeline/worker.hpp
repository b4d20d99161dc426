#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>

#include "base/blocking_queue.hpp"
#include "runtime/pipeline/block_runner.hpp"
#include "runtime/pipeline/stage_meter.hpp"
#include "transport/listener.hpp"

namespace baton {

struct WorkerOptions {
  std::optional<int> threads;       // by default the cores this process may use
  std::filesystem::path cache_dir;  // by default the user's
  bool attached = false;            // tells coordinators that it ends with its parent process

  // Makes blocks of your own. By default they are layers of the GGUF the coordinator names.
  std::function<std::unique_ptr<BlockRunner>(const BlockSpec&)> make_block;

  // Gets a line for each notable event, from any thread.
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// What the sessions of one worker share.
struct WorkerContext {
  Network& network;
  Listener& listener;
  const WorkerOptions& options;
  std::uint64_t identity;
  std::timed_mutex stage_lease;  // a worker runs one stage at a time
  StageMeter meter;
};

// Serves coordinators until it is destroyed, each on a thread of its own.
class Worker {
 public:
  // Throws Error if the address cannot be bound.
  Worker(Network& network, const Address& listen, WorkerOptions options = {});
  ~Worker();

  const Address& address() const { return listener_.address(); }

 private:
  void admit_clients();

  WorkerOptions options_;
  BlockingQueue<std::optional<Connection>> clients_;  // an empty one ends the worker
  Listener listener_;
  WorkerContext context_;
  std::jthread doorkeeper_;
};

}  // namespace baton
