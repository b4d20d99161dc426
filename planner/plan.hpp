#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/units.hpp"
#include "planner/layer_range.hpp"
#include "planner/share.hpp"
#include "planner/timing.hpp"

namespace baton {

// Where some layers' dense weights and cache go.
struct DeviceSpan {
  std::string device;  // a DeviceCaps::name
  LayerRange layers;
};

// What a stage holds on one GPU.
struct GpuShare {
  std::string device;
  Bytes weight_bytes = 0;
  Bytes resident_bytes = 0;  // weights, cache and scratch
  Bytes budget_bytes = 0;
};

// One node's part of the pipeline.
struct Stage {
  std::size_t node = 0;  // into Cluster::nodes
  Address address;
  int rank = 0;
  LayerRange layers;

  std::vector<DeviceSpan> devices;  // cover `layers`, in order
  std::string head_device;          // empty except on the last stage
  std::vector<GpuShare> gpus;       // those it uses

  // Which layers have their routed experts where. All are empty on a stage without any.
  LayerRange experts_on_gpu;
  LayerRange experts_in_ram;
  LayerRange experts_on_disk;  // if any of the CPU's are, all of them share one cache
  double kept_share = 0;       // of those, what the cache holds
  Bytes expert_cache_bytes = 0;

  Bytes weight_bytes = 0;  // resident or paged
  Bytes paged_bytes = 0;
  Bytes cache_bytes = 0;
  Bytes resident_bytes = 0;  // all it holds in memory: weights, cache and scratch
  Bytes budget_bytes = 0;

  // The part of resident_bytes and of budget_bytes that is the GPUs' own memory.
  Bytes vram_bytes = 0;
  Bytes vram_budget_bytes = 0;

  double seconds = 0;          // to decode one token
  double prefill_seconds = 0;  // for a typical prompt
  double hop_seconds = 0;      // of a decode step, on to the next stage or the coordinator

  // A group has a Stage for each member, one after another, with the same rank and layers.
  Share share;
  Timing exchange;  // the part of a member's times that goes to the group's collectives

  StageRole role() const { return role_of_rank(rank, layers.begin == 0 ? rank + 1 : rank + 2); }
  void join(Share own, Timing collectives) {
    share = std::move(own);
    exchange = collectives;
    seconds += exchange.decode;
    prefill_seconds += exchange.prefill;
  }
};

// Each stage's members: the node, or the group, that has its layers.
inline std::vector<std::span<const Stage>> crews_of(std::span<const Stage> stages) {
  std::vector<std::span<const Stage>> crews;
  for (; !stages.empty(); stages = stages.subspan(crews.back().size()))
    crews.push_back(stages.first(stages.front().share.members()));
  return crews;
}

// As long as its slowest member takes.
inline Timing time_of(std::span<const Stage> crew) {
  Timing slowest;
  for (const Stage& member : crew)
    slowest = longer(slowest, {member.seconds, member.prefill_seconds});
  return slowest;
}

// A node that holds a stage's layers and rank, laid out for its own devices, and serves nothing.
struct Standby {
  Stage stage;
  Address backs;
};

struct UnusedNode {
  Address address;
  std::string reason;
};

// A second pipeline, which computes prompts and sends their caches to the first.
struct PrefillPool {
  std::vector<Stage> stages;  // empty if there is none
  int least_tokens = 0;       // a shorter prompt is done sooner without it
  double seconds_to_first_token = 0;
};

struct Plan {
  std::vector<Stage> stages;  // in layer order, so ranks count down to 0
  std::vector<Standby> standbys;
  std::vector<UnusedNode> unused;

  double seconds_per_token = 0;       // one stream's: every stage and every hop
  double link_seconds = 0;            // the hops' part of that
  double tokens_per_second = 0;       // all streams together
  double seconds_to_first_token = 0;  // after a typical prompt, without a prefill pool
  int prompt_tokens = 0;              // in that prompt
  int streams = 1;
  int decode_batch = 1;  // streams that share a decode step; `seconds` are for one step

  // How much better than this plan any other can be, as a share of the objective. It is proven, and
  // 0 when the search was exact.
  double optimality_gap = 0;

  // What holds the pipeline back most: a stage, or the link out of it. `share` is of the critical
  // path for one stream, and of the time it is busy for several.
  struct Bottleneck {
    std::size_t stage = 0;  // into `stages`
    bool is_link = false;
    double share = 0;
  } bottleneck;

  std::string requantised_to;  // the type that weights are converted to at load, if any

  std::vector<std::string> notes;  // for the user: assumptions and limits behind this plan
  PrefillPool prefill;

  double first_token_seconds() const {
    const bool is_pooled = !prefill.stages.empty() && prompt_tokens >= prefill.least_tokens;
    return is_pooled ? prefill.seconds_to_first_token : seconds_to_first_token;
  }
  int world_size() const { return static_cast<int>(crews_of(stages).size()); }
};

struct NoFit {
  Bytes needed_bytes = 0;
  Bytes available_bytes = 0;
  std::string message;  // fit to show a user
};

}  // namespace baton
