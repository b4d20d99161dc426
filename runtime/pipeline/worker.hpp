#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <thread>

#include "runtime/pipeline/stage_service.hpp"
#include "runtime/weights/weight_fetch.hpp"

namespace baton {

struct WorkerOptions {
  std::optional<int> threads;       // by default the cores this process may use
  std::filesystem::path cache_dir;  // by default the user's
  bool attached = false;            // tells coordinators that it ends with its parent process

  Phase phase = Phase::unset;  // unless the cluster file gives it one

  // The command of a process that calls drive_rpc(). Without it, RPC devices are refused.
  std::vector<std::string> rpc_driver;

  // Makes blocks of your own. By default they are layers of the GGUF the coordinator names.
  MakeBlock make_block;

  // Gets a line for each notable event, from any thread.
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// What the sessions of one worker share.
struct WorkerContext {
  Network& network;
  const WorkerOptions& options;
  std::uint64_t identity;
  OpenModels models;
  WeightSupply supply;
  StageService stage;
};

// Runs a stage for one coordinator at a time, and answers any key holder's questions, until it is
// destroyed.
class Worker {
 public:
  // Throws Error if the address cannot be bound.
  Worker(Network& network, const Address& listen, WorkerOptions options = {});
  ~Worker();

  const Address& address() const { return listener_.address(); }

  // Asks the coordinator to give this worker's layers to others. `drained` is called, on another
  // thread, once the worker can go without harm.
  void drain(std::function<void()> drained) { context_.stage.drain(std::move(drained)); }

 private:
  void admit_clients();

  WorkerOptions options_;
  BlockingQueue<std::optional<Connection>> clients_;  // an empty one ends the worker
  Listener listener_;
  WorkerContext context_;
  std::jthread doorkeeper_;
};

}  // namespace baton
