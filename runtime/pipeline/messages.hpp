#pragma once

// What a coordinator and its workers say to each other. docs/protocol.md shows the order.

#include <string>
#include <variant>
#include <vector>

#include "planner/node_caps.hpp"
#include "runtime/pipeline/cache_piece.hpp"
#include "runtime/pipeline/model_location.hpp"
#include "runtime/pipeline/step.hpp"
#include "runtime/weights/pieces.hpp"
#include "transport/connection.hpp"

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
  Phase phase = Phase::unset;
};

struct OpenModel {
  ModelLocation location;
  std::string fingerprint;
};

// Both are empty if the worker has no copy.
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
  std::vector<std::string> rpc_devices;  // besides the worker's own
};

// Answered with LinkCaps: the rate at which that many threads read a buffer.
struct StreamMemory {
  int threads = 1;
  Bytes bytes = 0;
  double seconds = 0;
};

// Answered with LinkCaps, once the worker has pinged the one at `address`.
struct MeasureLink {
  Address address;
};

struct Pong {};

struct AskStatus {};

struct StageStatus {
  enum class State { idle, loading, running, prefilling, standby, unclaimed };

  State state = State::idle;
  int world_size = 0;  // these two are of a running stage
  int rank = 0;
  LayerRange layers;
  std::int64_t cached_tokens = 0;
  Bytes planned_bytes = 0;   // in RAM
  Bytes resident_bytes = 0;  // likewise
  std::map<std::string, Bytes> planned_gpu_bytes;
  double predicted_step_seconds = 0;
  double measured_step_seconds = 0;  // of recent decode steps; 0 if there was none
  double load = 0;                   // the share of the last ten seconds or so spent computing
  std::uint64_t steps = 0;
  PagingCounts paging;
  Bytes received_bytes = 0;  // of weights, since the worker started
  double receiving_seconds = 0;
};

// From any key holder to a worker, which passes it to its coordinator and the Answers back.
struct Petition {
  enum class For { status, retire, undo };

  For what = For::status;
  std::string node;
  std::uint64_t asker = 0;  // set by the worker
};

struct Answer {
  enum class Outcome { working, granted, refused, bad_input, no_coordinator };

  std::uint64_t asker = 0;
  Outcome outcome = Outcome::working;  // any other ends the petition
  std::string text;
  std::string json;
  Bytes done = 0;
  Bytes total = 0;
};

// Precedes an answer that takes long.
struct Working {
  std::string what;
  Bytes done = 0;
  Bytes total = 0;
};

// Answers any request, or ends a claim.
struct Failure {
  enum class Cause { own, input, busy };

  Cause cause = Cause::own;
  std::string message;
  Ticket block = no_ticket;  // if nothing is lost but this one, which was loading beside another
};

// For the exception that is being handled.
Failure current_failure();

template <typename T, typename... Kinds>
inline constexpr bool is_any_of = (std::same_as<T, Kinds> || ...);

// What only a worker's coordinator may send it.
template <typename T>
inline constexpr bool is_order =
    is_any_of<T, Step, Load, Unload, Connect, Disconnect, MoveCache, Forget, Activate, AskHolding,
              StandBy, Skip, RollCall, Release>;

// A message's place here is its kind on the wire.
using Message =
    std::variant<Step, StepResult, LogitsRow, Hello, Welcome, OpenModel, ModelOpened, Probe,
                 NodeCaps, MeasureLink, LinkCaps, Ping, Pong, AskStatus, StageStatus, Working,
                 Failure, Petition, Answer, Claim, Claimed, Done, Load, Unload, Connect, Disconnect,
                 LinkLost, MoveCache, CachePiece, CacheFence, Forget, Activate, Holding, StandBy,
                 Skip, RollCall, Heartbeat, Leaving, Release, ModelIndex, CallBack, Suppliers,
                 AskWeights, WeightPiece, AskHolding, StreamMemory>;

Frame encode(const Message& message, std::uint32_t epoch = 0);

// Tells without decoding it.
template <typename Kind>
bool holds(const Frame& frame) {
  static const std::size_t index = Message(Kind{}).index();
  return frame.kind == frame_kind::first_user + index;
}

bool holds_order(const Frame& frame);

// Throws Error for anything but a whole message with its values in range.
Message decode(const Frame& frame);

// Throws LinkError for a Failure, or for any other kind.
template <typename Kind>
Kind receive(Connection& from, Seconds patience) {
  Message message = decode(from.receive(patience));
  if (const auto* failure = std::get_if<Failure>(&message))
    throw LinkError(from.peer(), failure->message);
  if (!std::holds_alternative<Kind>(message)) throw LinkError(from.peer(), "answered out of turn");
  return std::get<Kind>(std::move(message));
}

}  // namespace baton
