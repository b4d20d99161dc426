#include "planner/requantise.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace baton {
namespace {

// The types that ggml makes well without an importance matrix.
constexpr std::string_view rungs[] = {"f32",    "f16",   "bf16",  "q8_0", "q6_k", "q5_k",
                                      "q5_1",   "q5_0",  "q4_k",  "q4_1", "q4_0", "iq4_xs",
                                      "iq4_nl", "nvfp4", "mxfp4", "q3_k", "q2_k"};
constexpr std::string_view eight_bit_names[] = {"int8", "fp8", "mxfp8", "fp8e5m2", "f8", "f8e4m3"};

// Small, and too sensitive to round.
constexpr std::string_view kept_parts[] = {"ffn_gate_inp", "position_embd", "conv", "norm"};

double bytes_per_weight(TensorType type) {
  return 1.0 * type.block_bytes() / type.block_elements();
}

}  // namespace

std::optional<TensorType> ladder_type(std::string_view name) {
  const std::string lowered = lower_case(trim(name));
  if (std::ranges::contains(eight_bit_names, lowered)) return TensorType::parse("q8_0");
  if (std::ranges::contains(rungs, lowered)) return TensorType::parse(lowered);
  return std::nullopt;
}

TensorType requantised_type(const TensorInfo& tensor, TensorType rung) {
  const auto in_name = [&](std::string_view part) { return tensor.name.contains(part); };
  if (!tensor.name.ends_with(".weight") || tensor.type.name() == "I32" || tensor.dim(1) == 1 ||
      std::ranges::any_of(kept_parts, in_name)) {
    return tensor.type;
  }
  static const TensorType stand_ins[] = {TensorType::parse("q4_0"), TensorType::parse("q5_0"),
                                         TensorType::parse("q8_0"), TensorType::parse("f16")};
  const auto suits = [&](TensorType type) {
    return tensor.dim(0) % type.block_elements() == 0 &&
           bytes_per_weight(type) >= bytes_per_weight(rung);
  };
  const auto* stand_in = std::ranges::find_if(stand_ins, suits);
  const TensorType chosen = suits(rung)                       ? rung
                            : stand_in != std::end(stand_ins) ? *stand_in
                                                              : tensor.type;
  return bytes_per_weight(chosen) < bytes_per_weight(tensor.type) ? chosen : tensor.type;
}

TensorIndex requantised(const TensorIndex& index, TensorType rung) {
  TensorIndex converted = index;
  for (TensorInfo& tensor : converted.tensors) tensor.type = requantised_type(tensor, rung);
  return converted;
}

}  // namespace baton
