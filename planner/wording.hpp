#pragma once

// What the table and the page both say about a model and a plan, as plain text.

#include <string>
#include <string_view>
#include <vector>

#include "planner/model_cost.hpp"
#include "planner/plan.hpp"

namespace baton {

std::string counted(std::size_t count, std::string_view noun);  // "1 layer", "2 layers"
std::string format_rate(double value);                          // three digits or more
inline std::string format_seconds(double seconds) { return format_duration(Seconds(seconds)); }

// Without control characters. Names come from files and peers, and must not steer a terminal.
std::string printable(std::string text);

// Sums over a model's pipeline layers.
struct ModelTotals {
  Bytes dense_bytes = 0;  // with the small tensors that every stage has
  Bytes expert_bytes = 0;
  Bytes active_expert_bytes = 0;  // that one token reads
  Bytes cache_bytes = 0;

  ModelTotals(const ModelCost& model, const Workload& workload);
};

// The layers whose cache grows with the context.
int growing_caches(const ModelCost& model);

struct ModelPart {
  std::string name;
  Bytes bytes = 0;
  std::string remark;
};

std::string model_size(const ModelCost& model);  // its layers, tensors and bytes
std::vector<ModelPart> model_parts(const ModelCost& model, const Workload& workload);

std::string_view role_name(const Stage& stage);
std::string device_names(const Stage& stage);  // "cuda:0+cpu"

// Which layers and experts are where. Empty if everything is in one place.
std::vector<std::string> whereabouts(const Stage& stage);

// Each GPU that a stage uses, and then its RAM. A GPU with unified memory is in both.
std::vector<GpuShare> memory_pools(const Stage& stage);

// The hop from the coordinator to the first stage, which no stage records.
double first_hop_seconds(const Plan& plan);

struct Finding {
  std::string label;
  std::string lead;  // the figure or name that matters
  std::string rest;
};

// The prediction, the critical path, the bottleneck, and any gap or requantisation.
std::vector<Finding> findings(const Plan& plan);

}  // namespace baton
