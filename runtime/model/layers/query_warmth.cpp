#include "runtime/model/layers/query_warmth.hpp"

namespace baton {

Tensor warm_queries(LayerBuilder& b, Tensor queries, std::string_view period_key) {
  const Settings settings = b.settings();
  const float warmth = settings.real("attention.temperature_scale", 0);
  if (warmth == 0) return queries;
  const auto period =
      static_cast<float>(settings.count(period_key, settings.count("context_length")));
  ggml_context* context = b.context();
  Tensor positions = ggml_cast(context, b.parts().inputs.positions, GGML_TYPE_F32);
  Tensor periods =
      ggml_floor(context, ggml_scale_bias(context, positions, 1 / period, 1 + 0.5F / period));
  Tensor gains = ggml_scale_bias(context, ggml_log(context, periods), warmth, 1);
  return ggml_mul(context, queries, ggml_reshape_3d(context, gains, 1, 1, queries->ne[2]));
}

}  // namespace baton
