#include "runtime/model/layers/expert_network.hpp"

#include "runtime/kernels/product_node.hpp"
#include "runtime/kernels/row_nodes.hpp"

namespace baton {

Tensor ExpertNetwork::apply(ggml_context* context, Tensor x, Tensor experts, Tensor places) const {
  const auto project = [&](const Projection& by, Tensor input) {
    Tensor y = product_node(context, kernels, by.matrices, input, places);
    if (by.scales != nullptr) {
      Tensor listed = ggml_cont_1d(context, experts, ggml_nelements(experts));
      Tensor rows = ggml_reshape_2d(context, by.scales, 1, ggml_nelements(by.scales));
      Tensor chosen = ggml_get_rows(context, rows, listed);
      y = scale_node(context, kernels, y, chosen);
    }
    return by.biases != nullptr ? ggml_add_id(context, y, by.biases, experts) : y;
  };
  x = ggml_reshape_3d(context, x, x->ne[0], 1, x->ne[1]);
  Tensor first = project(projections.front(), x);
  const auto half = [&](int which) {
    return ggml_view_3d(context, first, first->ne[0] / 2, first->ne[1], first->ne[2], first->nb[1],
                        first->nb[2], which * first->nb[1] / 2);
  };
  Tensor inner = projections.size() == 2 ? activation(context, half(0), half(1))
                                         : activation(context, first, project(projections[1], x));
  return project(projections.back(), inner);
}

}  // namespace baton
