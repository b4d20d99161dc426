#pragma once

#include <string>
#include <string_view>

#include "runtime/model/group_work.hpp"
#include "runtime/model/kv_cache.hpp"
#include "runtime/model/step_inputs.hpp"
#include "runtime/model/weights.hpp"

namespace baton {

class PagedExperts;
class RecurrentCache;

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
  RecurrentCache& recurrent;
  GroupWork& group;
  Tensor carried = nullptr;  // Hyperparameters::carried_width x tokens, if that is not 0

  // The masks that indexers have made so far: by layer, and by a sequence's first token.
  mutable std::map<int, std::map<int, Tensor>> picks;
};

// Where a layer's weights go.
struct LayerPlace {
  const Backend& dense;
  const Backend& experts = dense;
  PagedExperts* pager = nullptr;  // if set, the experts' matrices stay on disk
};

// The words in which an architecture is written; layers/ has the larger ones. Weights are named as
// in GGUF, without "blk.N." and ".weight". Each call checks its weights' shapes and throws
// InputError naming a bad one.
class LayerBuilder {
 public:
  // `layer` is -1 for the embedding and the head.
  LayerBuilder(const GraphParts& parts, int layer, const LayerPlace& place)
      : parts_(parts), layer_(layer), place_(place) {}

  const GraphParts& parts() const { return parts_; }
  ggml_context* context() const { return &parts_.context; }
  const Hyperparameters& model() const { return parts_.model; }
  Settings settings() const { return {model().settings.metadata, std::max(layer_, 0)}; }
  int layer() const { return layer_; }
  const LayerPlace& place() const { return place_; }
  const KernelSet* kernels() const { return place_.dense.kernels(); }

  std::string full_name(std::string_view name, std::string_view suffix = "weight") const;
  const TensorInfo* find(std::string_view name, std::string_view suffix = "weight") const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t outputs_of(std::string_view name) const;  // 0 if there is no such matrix

  // As F32, by its full name.
  Tensor vector(const std::string& name, std::int64_t length);

  // In a group, each member has its share of the heads, columns, experts and vocabulary, and these
  // words and those in layers/ give the sum over all members.
  bool is_divided(std::string_view name) const;
  Tensor summed(Tensor partial) const;

  Tensor look_up_tokens(Tensor table) const;  // which has the member's rows
  Tensor token_embedding();
  Tensor position_embedding();
  Tensor logits(Tensor x);  // through the token table if the model has no output matrix

  // As ggml_mul_mat(), which cannot read a packed matrix.
  Tensor multiply(Tensor matrices, Tensor x) const;

  // linear() is product(), scaled() and biased(). The last two do nothing if the file lacks theirs.
  Tensor linear(std::string_view name, Tensor x, std::int64_t outputs);
  Tensor product(std::string_view name, Tensor x, std::int64_t outputs);
  Tensor scaled(std::string_view name, Tensor y);
  Tensor biased(std::string_view name, Tensor y);

  Tensor rms_norm(std::string_view name, Tensor x);
  Tensor bare_norm(Tensor x) const;  // with no gain
  Tensor layer_norm(std::string_view name, Tensor x);
  Tensor add(Tensor a, Tensor b) const { return ggml_add(context(), a, b); }

  // In the model's last layer, only the rows of the tokens that need logits; elsewhere all. For use
  // once the layer has written its cache.
  Tensor wanted_rows(Tensor x) const;

 private:
  Tensor token_table();

  const GraphParts& parts_;
  int layer_;
  LayerPlace place_;
};

}  // namespace baton
