#pragma once

// What a coordinator and its workers say to each other. docs/protocol.md shows the order.

#include <string>
#include <variant>
#include <vector>

#include "planner/node_caps.hpp"
#include "runtime/pipeline/model_location.hpp"
#include "runtime/pipeline/step.hpp"
#include "transport/frame.hpp"

namespace baton {

struct Hello {};

struct Welcome {
  std::uint64_t worker = 0;  // random, to notice one worker under two addresses
  std::string machine;       // changes when the host restarts
  std::string host;
  std::string build;  // ggml's version and its devices, on which speeds depend
  std::vector<int> cpus;
  int threads = 1;
  bool threads_chosen = false;  // by the user, so not to be divided with other workers
  bool attached = false;        // it ends with the command that started it
};

struct OpenModel {
  ModelLocation location;
};

struct ModelOpened {
  std::string path;
  std::string fingerprint;
};

// Answered with NodeCaps.
struct Probe {
  ModelLocation location;
  int threads = 1;
  double seconds = 0;  // 0 asks only what is free
  std::vector<Kernel> kernels;
};

// Answered with LinkCaps, once the worker has pinged the one at `address`.
struct MeasureLink {
  Address address;
};

struct Pong {};

struct Load {
  std::string group;
  std::vector<Address> members;  // by rank
  int rank = 0;
  BlockSpec block;
  HopPrecision precision = HopPrecision::f32;
  Bytes planned_bytes = 0;  // these two are only shown
  double predicted_step_seconds = 0;
};

struct Loaded {};

// Overtakes the steps that it names, which are then passed on unrun.
struct Skip {
  std::vector<std::uint64_t> steps;
};

struct AskStatus {};

struct StageStatus {
  int world_size = 0;  // 0 if the worker has no stage
  int rank = 0;
  LayerRange layers;
  Bytes planned_bytes = 0;
  Bytes resident_bytes = 0;  // in RAM
  double predicted_step_seconds = 0;
  double measured_step_seconds = 0;  // of recent decode steps; 0 if there was none
  double load = 0;                   // the share of the last ten seconds or so spent computing
  std::uint64_t steps = 0;
};

// Precedes an answer that takes long.
struct Working {
  std::string what;
  Bytes done = 0;
  Bytes total = 0;
};

// Answers any request, or ends a running stage.
struct Failure {
  enum class Cause { own, input, neighbour };

  Cause cause = Cause::own;
  std::string message;
};

// A message's place here is its kind on the wire.
using Message = std::variant<Step, StepResult, LogitsRow, Hello, Welcome, OpenModel, ModelOpened,
                             Probe, NodeCaps, MeasureLink, LinkCaps, Ping, Pong, Load, Loaded, Skip,
                             AskStatus, StageStatus, Working, Failure>;

Frame encode(const Message& message, std::uint32_t epoch = 0);

// Tells without decoding it.
template <typename Kind>
bool holds(const Frame& frame) {
  static const std::size_t index = Message(Kind{}).index();
  return frame.kind == frame_kind::first_user + index;
}

// Throws Error for anything but a whole message with its values in range.
Message decode(const Frame& frame);

}  // namespace baton
