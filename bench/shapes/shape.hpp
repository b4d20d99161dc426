#pragma once

#include <optional>

#include "planner/tensor_index.hpp"

namespace baton::bench {

using Count = std::int64_t;

struct Sizes {
  const char* architecture;
  int layers;
  Count width;
  Count heads;
  Count kv_heads;
  Count head_length;
  Count inner;  // of a dense feed-forward network
  Count vocabulary = 32'000;
  bool tied = false;
};

struct Experts {
  Count count;
  Count used;
  Count inner;
  Count shared = 0;  // how many every token uses
};

struct Latent {
  Count query_rank;  // 0 for a first conversion of DeepSeek V2 Lite, which also has attn_kv_b
  Count plain;
  Count rotated;
  Count value;
};

// Lists a model's settings and tensors. It starts with those that all models have.
class Shape : public Sizes {
 public:
  Shape(const Sizes& sizes, std::optional<TensorType> type);

  // Under the architecture's prefix.
  void set(const std::map<std::string, Metadata::Value>& settings);

  // Tensors that follow are the next layer's. False once there is none.
  bool next_layer();
  int layer() const { return layer_; }

  void floats(const std::string& full_name, std::vector<Count> dims);
  void norms(std::initializer_list<const char*> names, Count length = 0);
  void matrix(const std::string& name, std::vector<Count> dims);

  // The parts of layers. Each makes the settings that describe it.
  void attention(Count outputs_per_query = 1);
  void gated_network(Count inner_width, const std::string& suffix = "");
  void router(const Experts& experts);
  void experts(const Experts& experts);
  void biased_sigmoid_router(const Experts& experts);
  void latent_attention(const Latent& lengths);
  void indexer(Count query_rank);
  void stream_weights(const std::string& name, Count count = 24, Count scales = 3);

  TensorIndex index;

 private:
  TensorType mixed_type(std::string_view name) const;

  std::optional<TensorType> type_;
  int layer_ = -1;
  std::string prefix_;
};

}  // namespace baton::bench
