#pragma once

#include <string>
#include <string_view>

#include "runtime/model/kv_cache.hpp"
#include "runtime/model/step_inputs.hpp"
#include "runtime/model/weights.hpp"

namespace baton {

// A node of the graph under construction. Activations have one row for each token.
using Tensor = ggml_tensor*;

// What the builders of one graph share.
struct GraphParts {
  ggml_context& context;
  ggml_cgraph& graph;
  const Hyperparameters& model;
  const Workload& workload;
  const StepShape& shape;
  const StepInputs& inputs;
  Weights& weights;
  KvCache& cache;
};

enum class RopePairs { adjacent, halves };

// Which feed-forward matrices take their ".scale" tensor. For some architectures llama.cpp reads
// none; baton follows it, except for NVFP4, whose values mean nothing unscaled.
enum class InnerScales { all, nvfp4_only };

struct QueryKeyValue {
  Tensor queries;  // head length x heads x tokens, as are the others
  Tensor keys;
  Tensor values;
};

// The words in which an architecture is written. Weights are named as in GGUF, without "blk.N."
// and ".weight"; each call checks its weights' shapes and throws InputError naming a bad one.
class LayerBuilder {
 public:
  // `layer` is -1 for the embedding and the head.
  LayerBuilder(const GraphParts& parts, int layer, const Backend& backend);

  const Hyperparameters& model() const { return parts_.model; }

  Tensor token_embedding();
  Tensor position_embedding();
  Tensor logits(Tensor x);  // through the token table if the model has no output matrix

  // With the scale and the bias, where the file has them.
  Tensor linear(std::string_view name, Tensor x, std::int64_t outputs);
  Tensor rms_norm(std::string_view name, Tensor x);
  Tensor layer_norm(std::string_view name, Tensor x);
  Tensor add(Tensor a, Tensor b);

  QueryKeyValue project_heads(Tensor x);  // from separate matrices or a fused one
  Tensor rope(Tensor heads, RopePairs pairs);

  // Stores the keys and values, attends within each sequence, projects, and adds `residual`. In
  // the model's last layer only the tokens that need logits go on from here.
  Tensor attention(const QueryKeyValue& heads, Tensor residual);

  Tensor swiglu_feed_forward(Tensor x, InnerScales scales);
  Tensor gelu_feed_forward(Tensor x, InnerScales scales);

 private:
  std::string full_name(std::string_view name, std::string_view suffix) const;
  std::int64_t outputs_of(std::string_view name) const;
  Tensor vector(const std::string& name, std::int64_t length);
  Tensor table(const std::string& name, std::int64_t rows);
  Tensor product(std::string_view name, Tensor x, std::int64_t outputs);
  Tensor scaled(std::string_view name, Tensor y);
  Tensor biased(std::string_view name, Tensor y);
  Tensor inner_linear(std::string_view name, Tensor x, std::int64_t outputs, InnerScales scales);
  Tensor attend(Tensor queries, const KvCache::Layer& cache, std::size_t sequence, int first_token);

  const GraphParts& parts_;
  ggml_context* context_;
  int layer_;
  const Backend& backend_;
};

}  // namespace baton
