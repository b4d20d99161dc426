#pragma once

// What a coordinator tells the workers that it has claimed, and what they report.

#include <cstdint>
#include <map>
#include <vector>

#include "planner/cluster.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// Names an order, and the block or link that the order makes. A coordinator uses each once.
using Ticket = std::uint64_t;
inline constexpr Ticket no_ticket = 0;

// Answered with Claimed. The worker then takes orders from this connection alone.
struct Claim {
  std::uint64_t coordinator = 0;
  double timeout_seconds = 5;
};

struct Claimed {};

// The order with this ticket has been carried out.
struct Done {
  Ticket ticket = no_ticket;
};

// Replaces the worker's blocks. One with an equal spec, left by an earlier claim, is used as it is.
struct Load {
  Ticket ticket = no_ticket;
  BlockSpec block;
  HopPrecision precision = HopPrecision::f32;
  Ticket beside = no_ticket;  // a block that stays
  std::vector<int> park;      // slots whose cache, in the blocks that go, is held for pulling
  Bytes spare_bytes = 0;      // of RAM, for caches on their way

  Bytes planned_bytes = 0;  // these are only reported
  std::map<std::string, Bytes> planned_gpu_bytes;
  double predicted_step_seconds = 0;
};

// With no ticket, frees a block left by an earlier claim.
struct Unload {
  Ticket block = no_ticket;
};

// Goes to every end of a link between workers.
struct Connect {
  enum class End { dials, answers, both, joins };
  static constexpr int no_gpu = -1;

  Ticket link = no_ticket;
  End end = End::both;
  Address peer;
  bool fills_running = false;  // its caches may go to a block that runs steps

  // For an end that joins a process group, whose frames go to all the others.
  std::vector<Address> members;
  int rank = 0;
  int cuda_device = no_gpu;
  bool nccl_between_machines = false;
};

struct Disconnect {
  Ticket link = no_ticket;
};

struct LinkLost {
  Ticket link = no_ticket;
  std::string cause;
  std::string peer;  // in a group, the address of the member that was lost, if that is known
};

// Moves some layers' cache over a link, from one block to another.
struct MoveCache {
  enum class Mode {
    push_behind,    // to the holder, which from now on sends what each step adds
    push_and_wait,  // likewise, and it is Done once the receiver has caught up
    push_and_end,   // as the last for one slot, of which it then sends no more
    pull,           // to the receiver, which is Done once it has what the holder still had
  };

  Ticket ticket = no_ticket;
  Mode mode = Mode::push_behind;
  Ticket link = no_ticket;
  Ticket from = no_ticket;
  Ticket to = no_ticket;
  LayerRange layers;
  std::vector<int> slots;
  Share to_share;
  bool with_whole_layers = true;  // those that the sender has undivided, as its whole group has
};

// The requests in these slots have ended, so what is in transit for them may go.
struct Forget {
  std::vector<int> slots;
};

// The block runs the steps of this frame's epoch. Answered with each Holding, and then Done.
struct Activate {
  Ticket ticket = no_ticket;
  Ticket block = no_ticket;
  Ticket next = no_ticket;  // the link to the next stage; none on the last, or unless it leads
  int rank = 0;
  int world_size = 1;
  Ticket group = no_ticket;  // the link to the other members, for a block with a share
  bool prefills = false;     // it is in a prefill pool; this is only reported
};

// Answered with the slot's Holding, if there is any, and then Done.
struct AskHolding {
  Ticket ticket = no_ticket;
  Ticket block = no_ticket;
  int slot = 0;
};

// The block runs no more steps, and takes caches.
struct StandBy {
  Ticket block = no_ticket;
};

// Overtakes the steps that it names, which are then passed on unrun.
struct Skip {
  std::vector<std::uint64_t> steps;
};

// Answered with Done, to tell a lost link from a lost node.
struct RollCall {
  Ticket ticket = no_ticket;
};

// Sent while a worker computes or loads, by a thread that does neither.
struct Heartbeat {
  double work_seconds = 0;  // for which the computing thread has been at one thing
  int step_tokens = 0;      // if that is a step
  int step_reach = 0;       // its furthest position
  Bytes loaded_bytes = 0;
  Bytes bytes_to_load = 0;
  std::string loading;  // what those count, such as "receiving weights"
};

// The worker has been asked to stop, and waits for Release.
struct Leaving {};

// Ends the claim, and frees all that the worker holds.
struct Release {};

}  // namespace baton
