#pragma once

#include <cstdint>
#include <vector>

#include "planner/cache_shape.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/model/tensor_source.hpp"

namespace baton {

struct Architecture;

// The arguments of ggml_rope_ext.
struct RopeSettings {
  int dims = 0;  // 0 for a latent with no rotated part
  int original_context = 0;
  float base = 10000;
  float frequency_scale = 1;
  float yarn_mix = 0;  // 1 for YaRN
  float attention_factor = 1;
  float beta_fast = 32;
  float beta_slow = 1;
  bool takes_divisors = true;  // "rope_freqs", if the file has them
};

struct AttentionSettings {
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t key_length = 0;  // of one head
  std::int64_t value_length = 0;
  float scale = 0;
  RopeSettings rope;
  bool has_sinks = false;           // a score for each head that takes weight and has no value
  bool keys_may_be_values = false;  // in a layer without "attn_v"
};

// How a router's scores become a choice of experts and their weights.
struct Routing {
  enum class Gate { softmax, sigmoid, softmax_of_chosen, root_of_softplus };

  std::int64_t experts = 0;  // 0 in a dense model
  std::int64_t used = 0;
  std::int64_t groups = 1;  // experts are chosen from the best `groups_used` of these
  std::int64_t groups_used = 1;
  Gate gate = Gate::softmax;
  bool normalises = true;  // the chosen weights, to a sum of 1
  float scale = 1;
};

// A model's settings, checked so that no graph built from them can make ggml abort.
struct Hyperparameters {
  // Throws InputError naming a key that is missing, out of range or not implemented.
  Hyperparameters(const TensorSource& source, const Architecture& architecture);

  // Narrows the heads, caches, experts and vocabulary to those of one member of a group.
  void take_share(const Share& of_group, const Cuts& cuts);

  // Of a row that passes from stage to stage.
  std::int64_t hop_width() const { return residual_streams * width + carried_width; }

  Settings settings;  // for what only one architecture has
  int layers = 0;     // without those for multi-token prediction, which are never run
  std::int64_t width = 0;
  std::int64_t residual_streams = 1;  // hidden states of that width, side by side in a row
  std::int64_t carried_width = 0;     // values a token that the embedding sends on to every layer
  std::int64_t vocabulary = 0;
  float norm_epsilon = 0;
  Routing routing;
  std::vector<CacheShape> caches;            // by layer, as the planner prices them
  std::vector<AttentionSettings> attention;  // by layer; empty where a layer has none

  Share share;
  std::vector<std::int64_t> cache_units;  // by layer, as BlockRunner's
  UnitRange own_experts;                  // of routing.experts
  UnitRange own_tokens;                   // of the vocabulary
};

}  // namespace baton
