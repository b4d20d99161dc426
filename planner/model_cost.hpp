#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "planner/cache_shape.hpp"
#include "planner/cluster.hpp"
#include "planner/layer_range.hpp"
#include "planner/model_kernels.hpp"
#include "planner/share.hpp"
#include "planner/tensor_index.hpp"

namespace baton {

// What a group may divide of one Part.
struct PartCost {
  std::int64_t units = 1;
  Bytes bytes = 0;
  Bytes column_bytes = 0;  // of those, in matrices whose every row is cut
};

struct LayerCost {
  Bytes dense_bytes = 0;       // weights that every token reads
  Bytes expert_bytes = 0;      // routed experts
  double active_fraction = 0;  // of expert_bytes, what one token reads
  double dense_flops = 0;      // for one token, attention over the cache aside
  double expert_flops = 0;     // for one token, in the experts it uses
  CacheShape cache;
  LayerKernels kernels;
  std::array<PartCost, 4> parts;  // by Part

  // These three differ in a group member's share of the model.
  double head_share = 1;
  double expert_share = 1;
  Bytes skipped_bytes = 0;  // that lie between its weights in the file, and are sent with them

  const PartCost& part(Part which) const { return parts.at(static_cast<std::size_t>(which)); }
};

// A checkpoint as placement sees it. Each tensor counts in one place, and a tied table in two.
struct ModelCost {
  std::string name;  // from the metadata; may be empty
  std::vector<LayerCost> layers;

  Bytes embedding_bytes = 0;  // the first stage's look-up tables, always in host RAM
  Bytes head_bytes = 0;       // the last stage's output norm and matrix
  Bytes tied_bytes = 0;       // the part of head_bytes that is the embedding's own table
  Bytes shared_bytes = 0;     // small tensors that every stage needs, such as rope_freqs
  Bytes unused_bytes = 0;
  Bytes unused_expert_bytes = 0;  // the part of that in routed experts
  std::vector<std::string> unused_tensors;
  std::size_t tensor_count = 0;
  double head_flops = 0;
  std::optional<Kernel> head_kernel;
  // The look-up tables and the head's matrix, which a group divides by vocabulary.
  PartCost tables;
  PartCost head_matrix;
  double vocabulary_share = 1;
  int members = 1;  // of the group, if this is one member's share

  std::int64_t width = 0;              // of the hidden state
  std::int64_t hop_width = 0;          // values a token between two stages
  std::int64_t widest_activation = 0;  // values a token inside a layer
  std::int64_t expert_width = 0;       // values a token inside one routed expert
  std::int64_t tokens_per_score = 0;   // that an indexer scores as one; 0 if none scores tokens
  Bytes expanded_bytes = 0;            // the largest matrix that a step copies to F32
  std::int64_t vocabulary = 0;
  int experts = 0;
  int experts_used = 0;

  // The rung of precision_ladder to which weights are converted at load. They cannot be paged.
  std::optional<TensorType> requantised_to;

  std::vector<std::string> notes;  // for the user: what had to be assumed

  int layer_count() const { return static_cast<int>(layers.size()); }

  // The weights of these layers, with the embedding and the head if the range reaches them.
  Bytes weight_bytes(LayerRange range) const;

  // Every tensor once.
  Bytes checkpoint_bytes() const;
};

// Throws InputError if the index has no layers, lacks one, or hides the size of a cache.
// With `rung`, it is priced as converted to that.
ModelCost price_model(const TensorIndex& stored, const Cluster& cluster,
                      std::optional<TensorType> rung = std::nullopt);

// What one member of a group holds and computes.
ModelCost share_of(ModelCost model, const Share& share);

}  // namespace baton
