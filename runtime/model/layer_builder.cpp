#include "runtime/model/layer_builder.hpp"

#include "runtime/kernels/packed_matrix.hpp"
#include "runtime/kernels/product_node.hpp"
#include "runtime/kernels/row_nodes.hpp"

namespace baton {

std::string LayerBuilder::full_name(std::string_view name, std::string_view suffix) const {
  return layer_ < 0 ? fmt::format("{}.{}", name, suffix)
                    : fmt::format("blk.{}.{}.{}", layer_, name, suffix);
}

const TensorInfo* LayerBuilder::find(std::string_view name, std::string_view suffix) const {
  return parts_.weights.find(full_name(name, suffix));
}

std::int64_t LayerBuilder::outputs_of(std::string_view name) const {
  const TensorInfo* matrix = find(name);
  return matrix != nullptr ? matrix->dim(1) : 0;
}

Tensor LayerBuilder::vector(const std::string& name, std::int64_t length) {
  return parts_.weights.get(name, {length}, WeightUse::vector, place_.dense);
}

// A tied table is packed in the same way whether or not this stage both embeds and samples.
Tensor LayerBuilder::token_table() {
  const bool is_tied = parts_.weights.find("output.weight") == nullptr;
  return parts_.weights.get("token_embd.weight", {model().width, model().own_tokens.size()},
                            is_tied ? WeightUse::packed_table : WeightUse::table, place_.dense);
}

bool LayerBuilder::is_divided(std::string_view name) const {
  return parts_.weights.cut_of(full_name(name), model().share) != nullptr;
}

Tensor LayerBuilder::summed(Tensor partial) const {
  return parts_.group.sum(context(), partial, layer_ >= 0 ? &place_.dense : nullptr);
}

Tensor LayerBuilder::look_up_tokens(Tensor table) const {
  if (!is_divided("token_embd")) return rows_node(context(), table, parts_.inputs.tokens);
  const OwnInputs& own = parts_.inputs.own_tokens;
  return summed(ggml_mul(context(), rows_node(context(), table, own.places), own.gains));
}

Tensor LayerBuilder::token_embedding() { return look_up_tokens(token_table()); }

Tensor LayerBuilder::position_embedding() {
  Tensor positions =
      parts_.weights.get("position_embd.weight", {model().width, outputs_of("position_embd")},
                         WeightUse::table, place_.dense);
  if (parts_.workload.context > positions->ne[1]) {
    throw InputError("context is {}, but this model has only {} positions", parts_.workload.context,
                     positions->ne[1]);
  }
  return ggml_get_rows(context(), positions, parts_.inputs.positions);
}

Tensor LayerBuilder::logits(Tensor x) {
  parts_.weights.dismiss("cls.output.weight");  // a reranker's second head
  if (outputs_of("output") > 0) return linear("output", x, model().own_tokens.size());
  return scaled("output", multiply(token_table(), x));
}

Tensor LayerBuilder::multiply(Tensor matrices, Tensor x) const {
  return product_node(context(), kernels(), matrices, x);
}

Tensor LayerBuilder::product(std::string_view name, Tensor x, std::int64_t outputs) {
  parts_.weights.dismiss(full_name(name, "input_scale"));  // for kernels with 4-bit inputs
  Tensor matrix = parts_.weights.get(full_name(name, "weight"), {x->ne[0], outputs},
                                     WeightUse::matrix, place_.dense);
  const Cut* cut = parts_.weights.cut_of(full_name(name), model().share);
  return cut != nullptr && cut->axis == 0 ? summed(multiply(matrix, x)) : multiply(matrix, x);
}

Tensor LayerBuilder::scaled(std::string_view name, Tensor y) {
  const std::string scale = full_name(name, "scale");
  return parts_.weights.find(scale) != nullptr ? ggml_mul(context(), y, vector(scale, 1)) : y;
}

Tensor LayerBuilder::biased(std::string_view name, Tensor y) {
  const std::string bias = full_name(name, "bias");
  return parts_.weights.find(bias) != nullptr ? add(y, vector(bias, y->ne[0])) : y;
}

Tensor LayerBuilder::linear(std::string_view name, Tensor x, std::int64_t outputs) {
  return biased(name, scaled(name, product(name, x, outputs)));
}

Tensor LayerBuilder::rms_norm(std::string_view name, Tensor x) {
  return norm_node(context(), kernels(), x, model().norm_epsilon,
                   vector(full_name(name), x->ne[0]));
}

Tensor LayerBuilder::bare_norm(Tensor x) const {
  return norm_node(context(), kernels(), x, model().norm_epsilon);
}

Tensor LayerBuilder::layer_norm(std::string_view name, Tensor x) {
  Tensor normed = ggml_mul(context(), ggml_norm(context(), x, model().norm_epsilon),
                           vector(full_name(name, "weight"), x->ne[0]));
  return add(normed, vector(full_name(name, "bias"), x->ne[0]));
}

Tensor LayerBuilder::wanted_rows(Tensor x) const {
  const bool narrows = layer_ == model().layers - 1 && parts_.shape.outputs < parts_.shape.tokens;
  return narrows ? ggml_get_rows(context(), x, parts_.inputs.output_rows) : x;
}

}  // namespace baton
