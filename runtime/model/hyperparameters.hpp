#pragma once

#include <cstdint>
#include <vector>

#include "planner/cache_shape.hpp"
#include "runtime/model/tensor_source.hpp"

namespace baton {

// The arguments of ggml_rope_ext.
struct RopeSettings {
  int dims = 0;
  int original_context = 0;
  float base = 10000;
  float frequency_scale = 1;
  float yarn_mix = 0;  // 1 for YaRN
  float attention_factor = 1;
  float beta_fast = 32;
  float beta_slow = 1;
};

// A model's settings, checked so that no graph built from them can make ggml abort.
struct Hyperparameters {
  // Throws InputError naming a key that is missing, out of range or not implemented.
  explicit Hyperparameters(const TensorSource& source);

  int layers = 0;
  std::int64_t width = 0;
  std::int64_t vocabulary = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t key_length = 0;  // of one head
  std::int64_t value_length = 0;
  float norm_epsilon = 0;
  float attention_scale = 0;
  RopeSettings rope;
  std::vector<CacheShape> caches;  // by layer, as the planner prices them
};

}  // namespace baton
