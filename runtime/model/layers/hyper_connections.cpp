#include "runtime/model/layers/hyper_connections.hpp"

#include "runtime/kernels/row_nodes.hpp"
#include "runtime/kernels/tensor_parts.hpp"

namespace baton {
namespace {

constexpr std::int64_t count = 4;  // of streams; ggml mixes no other number
constexpr std::int64_t most_iterations = 1000;
constexpr std::string_view iterations_key = "hyper_connection.sinkhorn_iterations";

}  // namespace

void configure_hyper_connections(Hyperparameters& model) {
  const Settings& settings = model.settings;
  if (settings.count("hyper_connection.count") != count)
    settings.refuse("hyper_connection.count", fmt::format("is not {}", count));
  model.residual_streams = count;
}

Tensor spread_to_streams(LayerBuilder& b, Tensor x) {
  return ggml_repeat_4d(b.context(), x, count * x->ne[0], x->ne[1], 1, 1);
}

Tensor hyper_connected(LayerBuilder& b, std::string_view name, Tensor streams,
                       const std::function<Tensor(Tensor)>& part) {
  ggml_context* context = b.context();
  const float epsilon = b.settings().real("hyper_connection.epsilon", 0);
  const std::int64_t iterations = b.settings().count(iterations_key);
  if (iterations > most_iterations)
    b.settings().refuse(iterations_key, fmt::format("is above the limit of {}", most_iterations));

  // A weight for reading each stream, one for writing each, and one for each pair.
  constexpr std::int64_t weights = (2 + count) * count;
  Tensor raw = b.product(fmt::format("{}_fn", name), b.bare_norm(streams), weights);
  Tensor scales = b.vector(b.full_name(fmt::format("{}_scale", name)), 3);
  Tensor bases = b.vector(b.full_name(fmt::format("{}_base", name)), weights);
  const auto gates = [&](int which) {
    Tensor scaled = ggml_mul(context, some_columns(context, raw, which * count, count),
                             some_columns(context, scales, which, 1));
    return ggml_sigmoid(context, b.add(scaled, some_columns(context, bases, which * count, count)));
  };

  Tensor each = ggml_reshape_3d(context, streams, b.model().width, count, streams->ne[1]);
  Tensor output =
      part(ggml_dsv4_hc_pre(context, each, ggml_scale_bias(context, gates(0), 1, epsilon)));
  Tensor mixing =
      ggml_dsv4_hc_comb(context, raw, scales, bases, epsilon, static_cast<int>(iterations));
  Tensor after =
      remix_node(context, b.kernels(), output, each, ggml_scale(context, gates(1), 2), mixing);
  return ggml_reshape_2d(context, after, streams->ne[0], streams->ne[1]);
}

Tensor blend_of_streams(LayerBuilder& b, std::string_view name, Tensor streams) {
  ggml_context* context = b.context();
  Tensor raw = b.product(fmt::format("{}_fn", name), b.bare_norm(streams), count);
  Tensor scaled = ggml_mul(context, raw, b.vector(b.full_name(fmt::format("{}_scale", name)), 1));
  Tensor gates = ggml_sigmoid(
      context, b.add(scaled, b.vector(b.full_name(fmt::format("{}_base", name)), count)));
  return ggml_dsv4_hc_pre(
      context, ggml_reshape_3d(context, streams, b.model().width, count, streams->ne[1]),
      ggml_scale_bias(context, gates, 1, b.settings().real("hyper_connection.epsilon", 0)));
}

Tensor mean_of_streams(LayerBuilder& b, Tensor streams) {
  const std::int64_t width = b.model().width;
  Tensor sum = some_columns(b.context(), streams, 0, width);
  for (std::int64_t stream = 1; stream < count; ++stream)
    sum = b.add(sum, some_columns(b.context(), streams, stream * width, width));
  return ggml_scale(b.context(), sum, 1.0F / count);
}

}  // namespace baton
