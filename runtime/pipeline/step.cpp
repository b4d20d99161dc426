#include "runtime/pipeline/step.hpp"

#include <ggml.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace baton {
namespace {

const ggml_type_traits& half_type(HopPrecision precision) {
  return *ggml_get_type_traits(precision == HopPrecision::f16 ? GGML_TYPE_F16 : GGML_TYPE_BF16);
}

void check_range(std::span<const float> hidden, HopPrecision precision) {
  constexpr float largest_f16 = 65504;
  if (precision == HopPrecision::f16 &&
      std::ranges::any_of(hidden, [](float value) { return std::abs(value) > largest_f16; })) {
    throw Error("a hidden state is too large for f16; set this node's precision to bf16 or f32");
  }
}

void write_hidden(PayloadWriter& out, std::span<const float> hidden, HopPrecision precision) {
  out.put(static_cast<std::uint8_t>(precision));
  if (precision == HopPrecision::f32) return out.put_array(hidden);
  check_range(hidden, precision);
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
  check_range(step.hidden, step.precision);
}

// Each lists a record's fields once, for writing and for reading.
constexpr auto run_fields = [](auto& run) {
  return std::tie(run.slot, run.position, run.count, run.outputs);
};
constexpr auto copy_fields = [](auto& copy) { return std::tie(copy.from, copy.to, copy.count); };
constexpr auto entry_fields = [](auto& entry) { return std::tie(entry.token, entry.logprob); };
constexpr auto draw_fields = [](auto& draw) {
  auto& s = draw.sampling;
  return std::tie(s.temperature, s.top_k, s.top_p, s.min_p, s.seed, s.presence_penalty,
                  s.frequency_penalty, s.repeat_penalty, s.repeat_window, s.logprobs,
                  draw.prompt_length);
};

void write_records(PayloadWriter& out, const auto& records, auto fields_of) {
  out.put(static_cast<std::uint16_t>(records.size()));
  for (const auto& record : records)
    std::apply([&](auto... fields) { (out.put(fields), ...); }, fields_of(record));
}

void read_records(PayloadReader& in, auto& records, auto fields_of) {
  for (int left = in.get<std::uint16_t>(); left > 0; --left) {
    std::apply([&]<typename... Fields>(Fields&... fields) { ((fields = in.get<Fields>()), ...); },
               fields_of(records.emplace_back()));
  }
}

}  // namespace

void write(PayloadWriter& out, const Step& step) {
  out.put(step.id);
  out.put<std::uint8_t>(step.return_logits ? 1 : 0);
  out.put<std::uint8_t>(step.skipped ? 1 : 0);
  write_records(out, step.batch.runs, run_fields);
  write_records(out, step.draws, draw_fields);
  write_records(out, step.copies, copy_fields);
  out.put_array<Token>(step.batch.tokens);
  out.put_array<float>(step.stage_seconds);
  write_hidden(out, step.hidden, step.precision);
}

void read(PayloadReader& in, Step& step) {
  step.id = in.get<std::uint64_t>();
  step.return_logits = in.get<std::uint8_t>() != 0;
  step.skipped = in.get<std::uint8_t>() != 0;
  read_records(in, step.batch.runs, run_fields);
  read_records(in, step.draws, draw_fields);
  read_records(in, step.copies, copy_fields);
  if (step.draws.size() != step.batch.runs.size()) throw Error("a step's runs and draws differ");
  for (const Draw& draw : step.draws) draw.sampling.validate();
  step.batch.tokens = in.get_array<Token>();
  step.stage_seconds = in.get_array<float>();
  read_hidden(in, step);
}

void write(PayloadWriter& out, const StepResult& result) {
  out.put(result.id);
  out.put(static_cast<std::uint16_t>(result.choices.size()));
  for (const StepResult::Choice& choice : result.choices) {
    out.put(choice.token);
    out.put(choice.logprobs.chosen);
    write_records(out, choice.logprobs.likeliest, entry_fields);
  }
  out.put_array<float>(result.stage_seconds);
}

void read(PayloadReader& in, StepResult& result) {
  result.id = in.get<std::uint64_t>();
  for (int left = in.get<std::uint16_t>(); left > 0; --left) {
    StepResult::Choice& choice = result.choices.emplace_back();
    choice.token = in.get<Token>();
    choice.logprobs.chosen = in.get<float>();
    read_records(in, choice.logprobs.likeliest, entry_fields);
  }
  result.stage_seconds = in.get_array<float>();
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
