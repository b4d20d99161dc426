#include <doctest/doctest.h>
#include <ggml.h>

#include <algorithm>

#include "planner/cache_shape.hpp"
#include "planner/requantise.hpp"
#include "runtime/model/model_runner.hpp"
#include "tests/families/stages.hpp"
#include "tests/model/reference_model.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

constexpr double float_tolerance = 0.01;
constexpr double quantised_tolerance = 0.08;  // ggml rounds the activations to 8 bits

const std::string architectures[] = {"llama", "qwen2", "qwen3", "gpt2"};
const Workload workload{.context = 300, .streams = 3, .micro_batch = 128, .logit_rows = 128};

Stages evenly(const TensorSource& source, int world_size, const Workload& limits = workload) {
  const auto layers = static_cast<int>(cache_shapes(source.index()).size());
  std::vector<int> cuts;
  for (int rank = world_size - 1; rank > 0; --rank)
    cuts.push_back(even_share(layers, rank, world_size).end);
  return {source, cuts, {.workload = limits}};
}

double error_against_reference(const TensorSource& source, int tokens) {
  return relative_error(evenly(source, 1).logits(seeded_tokens(tokens)),
                        reference_logits(source, seeded_tokens(tokens)));
}

}  // namespace

TEST_CASE("each architecture matches a plain reference, tied or not") {
  for (const std::string& architecture : architectures) {
    for (const bool tied : {false, true}) {
      CAPTURE(architecture);
      const SeededFile file({.architecture = architecture, .layers = 3, .tied = tied});
      CHECK(error_against_reference(file.source, tied ? 20 : 290) < float_tolerance);
    }
  }
}

TEST_CASE("RoPE's settings are followed, and a wrong one exceeds the tolerances") {
  const SeededModel model{.layers = 3};
  const auto tokens = seeded_tokens(80);
  const auto plain = reference_logits(SeededFile(model).source, tokens);
  for (const auto& setting :
       {std::pair("llama.rope.freq_base", 5e5), {"llama.rope.scaling.factor", 2}}) {
    const SeededFile file(
        model, [&](TensorIndex& index) { index.metadata.values[setting.first] = setting.second; });
    CHECK(error_against_reference(file.source, 80) < float_tolerance);
    CHECK(relative_error(evenly(file.source, 1).logits(tokens), plain) > 2 * quantised_tolerance);
  }
}

TEST_CASE("every type that ggml has for weights matches the reference") {
  int types = 0;
  for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
    const ggml_type_traits& traits = *ggml_get_type_traits(static_cast<ggml_type>(id));
    if (traits.to_float == nullptr && id != GGML_TYPE_F32) continue;
    const TensorType type{id};
    CAPTURE(type.name());
    const SeededFile file({.layers = 1, .inner_width = 256, .type = type});
    CHECK(error_against_reference(file.source, 24) < quantised_tolerance);
    ++types;
  }
  CHECK(types >= 25);
}

TEST_CASE("splits over 2, 3 and 5 ranks give the same bits as one") {
  for (const std::string& architecture : architectures) {
    for (const char* type : {"F16", "Q4_K"}) {
      CAPTURE(architecture);
      const SeededFile file(
          {.architecture = architecture, .tied = true, .type = TensorType::parse(type)});
      const auto whole = evenly(file.source, 1).logits(seeded_tokens(85));
      for (const int world_size : {2, 3, 5}) {
        CHECK(evenly(file.source, world_size).logits(seeded_tokens(85)) == whole);
      }
    }
  }
}

TEST_CASE("sequences keep to themselves through random batches, rollbacks and restarts") {
  const SeededFile file({.layers = 2});
  const auto vocabulary = static_cast<std::size_t>(SeededModel().vocabulary);
  Stages stages = evenly(file.source, 2);
  std::vector<std::vector<Token>> held(workload.streams);
  std::mt19937 random(7);
  for (int step = 0; step < 25; ++step) {
    Batch batch;
    std::vector<float> expected;
    for (const int slot : {2, 0, 1}) {
      if (slot != 1 && random() % 4 == 0) continue;
      if (random() % 3 == 0) held[slot].resize(random() % (held[slot].size() + 1));
      const auto fresh = seeded_tokens(1 + static_cast<int>(random() % 5), random());
      const int count = static_cast<int>(fresh.size());
      const int outputs = static_cast<int>(random() % (count + 1));
      batch.runs.push_back({slot, static_cast<int>(held[slot].size()), count, outputs});
      batch.tokens.append_range(fresh);
      held[slot].append_range(fresh);
      const auto all = reference_logits(file.source, held[slot]);
      expected.insert(expected.end(), all.end() - outputs * vocabulary, all.end());
    }
    const auto logits = stages.forward(batch);
    REQUIRE(logits.size() == expected.size());
    if (!logits.empty()) CHECK(relative_error(logits, expected) < float_tolerance);
  }
}

TEST_CASE("requantising at load gives the bits of a file in that type, in the priced memory") {
  const SeededModel model{.layers = 2, .tied = true, .type = TensorType::parse("F32")};
  const SeededFile wide(model);
  const Batch batch{{{0, 0, 20, 20}}, seeded_tokens(20)};
  for (const char* rung : {"Q8_0", "Q4_K", "MXFP4"}) {
    const auto type = TensorType::parse(rung);
    const SeededFile narrow(model, [&](TensorIndex& index) { index = requantised(index, type); });
    ModelRunner stored(narrow.source, {.layers = {0, 2}, .workload = workload, .threads = 2});
    ModelRunner converted(
        wide.source,
        {.layers = {0, 2}, .workload = workload, .threads = 2, .requantised_to = rung});
    CHECK(std::ranges::equal(converted.forward(batch, {}), stored.forward(batch, {})));
    CHECK(converted.weight_bytes() ==
          price_model(wide.source.index(), {}, type).checkpoint_bytes());
  }
}

TEST_CASE("stages hold their own weights and exactly the cache that the planner prices") {
  const SeededFile file({.architecture = "qwen3"});
  const auto tokens = seeded_tokens(80);
  const auto expected = reference_logits(file.source, tokens);
  Bytes file_bytes = 0;
  for (const TensorInfo& tensor : file.source.index().tensors) file_bytes += tensor.bytes();
  for (const char* type : {"F32", "F16", "BF16", "Q8_0"}) {
    Workload limits = workload;
    limits.cache_type = TensorType::parse(type);
    Stages stages = evenly(file.source, 3, limits);
    Bytes weight_bytes = 0;
    for (const ModelRunner& runner : stages.runners) {
      CHECK(runner.cache_bytes() == 2 * cache_shapes(file.source.index())[0]->bytes(limits));
      weight_bytes += runner.weight_bytes();
    }
    CHECK(weight_bytes == file_bytes);
    CHECK(relative_error(stages.logits(tokens), expected) < quantised_tolerance);
  }
}

}  // namespace baton::testing
