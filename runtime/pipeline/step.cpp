#include "runtime/pipeline/step.hpp"

#include <ggml.h>

#include <algorithm>
#include <cmath>

namespace baton {
namespace {

const ggml_type_traits& half_type(HopPrecision precision) {
  return *ggml_get_type_traits(precision == HopPrecision::f16 ? GGML_TYPE_F16 : GGML_TYPE_BF16);
}

void write_hidden(PayloadWriter& out, std::span<const float> hidden, HopPrecision precision) {
  out.put(static_cast<std::uint8_t>(precision));
  if (precision == HopPrecision::f32) return out.put_array(hidden);
  constexpr float largest_f16 = 65504;
  if (precision == HopPrecision::f16 &&
      std::ranges::any_of(hidden, [](float value) { return std::abs(value) > largest_f16; })) {
    throw Error("a hidden state is too large for f16; set this node's precision to bf16 or f32");
  }
  std::vector<std::uint16_t> halves(hidden.size());
  half_type(precision).from_float_ref(hidden.data(), halves.data(), std::ssize(hidden));
  out.put_array<std::uint16_t>(halves);
}

void read_hidden(PayloadReader& in, Step& step) {
  step.precision = static_cast<HopPrecision>(in.get<std::uint8_t>());
  if (step.precision > HopPrecision::bf16) throw Error("a step has an unknown precision");
  if (step.precision == HopPrecision::f32) {
    step.hidden = in.get_array<float>();
    return;
  }
  const auto halves = in.get_array<std::uint16_t>();
  step.hidden.resize(halves.size());
  half_type(step.precision).to_float(halves.data(), step.hidden.data(), std::ssize(halves));
}

// The one list of what travels for each run, for writing and for reading.
void for_each_field(auto& run, auto& sampling, const auto& visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  each(run.slot, run.position, run.count, run.outputs, sampling.temperature, sampling.top_k,
       sampling.top_p, sampling.min_p, sampling.seed);
}

}  // namespace

void write(PayloadWriter& out, const Step& step) {
  out.put(step.id);
  out.put<std::uint8_t>(step.return_logits ? 1 : 0);
  out.put(static_cast<std::uint16_t>(step.batch.runs.size()));
  for (std::size_t i = 0; i < step.batch.runs.size(); ++i) {
    for_each_field(step.batch.runs[i], step.sampling[i], [&](auto field) { out.put(field); });
  }
  out.put_array<Token>(step.batch.tokens);
  write_hidden(out, step.hidden, step.precision);
}

void read(PayloadReader& in, Step& step) {
  step.id = in.get<std::uint64_t>();
  step.return_logits = in.get<std::uint8_t>() != 0;
  for (int left = in.get<std::uint16_t>(); left > 0; --left) {
    for_each_field(step.batch.runs.emplace_back(), step.sampling.emplace_back(),
                   [&]<typename Field>(Field& field) { field = in.get<Field>(); });
    step.sampling.back().validate();
  }
  step.batch.tokens = in.get_array<Token>();
  read_hidden(in, step);
}

void write(PayloadWriter& out, const StepResult& result) {
  out.put(result.id);
  out.put_array<Token>(result.tokens);
}

void read(PayloadReader& in, StepResult& result) {
  result.id = in.get<std::uint64_t>();
  result.tokens = in.get_array<Token>();
}

void write(PayloadWriter& out, const LogitsRow& row) { out.put_array<float>(row.values); }

void read(PayloadReader& in, LogitsRow& row) { row.values = in.get_array<float>(); }

void write(PayloadWriter& out, const Ping& ping) {
  out.put<std::uint8_t>(ping.wants_reply ? 1 : 0);
  out.put_array<std::uint8_t>(ping.padding);
}

void read(PayloadReader& in, Ping& ping) {
  ping.wants_reply = in.get<std::uint8_t>() != 0;
  ping.padding = in.get_array<std::uint8_t>();
}

}  // namespace baton
