#include <algorithm>

#include "runtime/model/model_runner.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

const SeededModel small{.layers = 2, .width = 64, .inner_width = 64};
const Workload workload{.context = 16, .micro_batch = 4};

void check_refused(const std::function<void(TensorIndex&)>& change,
                   std::initializer_list<std::string_view> parts) {
  const SeededFile file(small, change);
  check_refuses([&] { check_model(file.source, workload); }, parts);
}

void check_setting_refused(const char* key, const Metadata::Value& value) {
  check_refused([&](TensorIndex& index) { index.metadata.values[key] = value; }, {key});
}

}  // namespace

TEST_CASE("a setting that baton does not implement is refused by name") {
  const auto mamba = [](TensorIndex& index) {
    index.metadata.values["general.architecture"] = std::string("mamba");
  };
  check_refused(mamba, {"unsupported architecture 'mamba'", "qwen3"});
  check_refused(
      [](TensorIndex& index) { index.metadata.values["llama.expert_count"] = std::int64_t{8}; },
      {"llama.expert_used_count"});
  check_setting_refused("llama.attention.causal", false);
  check_setting_refused("llama.attention.head_count_kv", std::int64_t{3});
  check_setting_refused("llama.attention.head_count", std::int64_t{0});
  check_setting_refused("llama.rope.dimension_count", std::int64_t{18});
  check_setting_refused("llama.rope.scaling.type", std::string("longrope"));
  check_setting_refused("llama.rope.freq_base", -1.0);
}

TEST_CASE("any tensor that is misshapen, or unknown, is refused by name") {
  const auto tensors = small.index().tensors;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    check_refused([&](TensorIndex& index) { index.tensors[i].dims[0] += 2; }, {tensors[i].name});
  }
  const TensorInfo sinks{"blk.1.attn_sinks.weight", {4}, TensorType::parse("F32")};
  check_refused([&](TensorIndex& index) { index.tensors.push_back(sinks); }, {sinks.name});
  const auto drop_norm = [](TensorIndex& index) {
    std::erase_if(index.tensors, [](const auto& t) { return t.name == "blk.1.ffn_norm.weight"; });
  };
  check_refused(drop_norm, {"no tensor 'blk.1.ffn_norm.weight'"});
}

TEST_CASE("a context beyond a learned position table is refused") {
  const SeededFile file({.architecture = "gpt2", .layers = 1, .context = 8});
  check_refuses([&] { check_model(file.source, workload); }, {"context is 16", "8 positions"});
}

TEST_CASE("a bad batch is an error, and the runner goes on") {
  const SeededFile file(small);
  ModelRunner runner(file.source, {.layers = {0, 2}, .workload = workload});
  const Batch bad[] = {{{{0, 0, 1, 1}}, {320}},
                       {{{0, 0, 1, 1}}, {-1}},
                       {{{1, 0, 1, 1}}, {1}},
                       {{{0, 16, 1, 1}}, {1}},
                       {{{0, 0, 2, 1}}, {1}},
                       {{{0, 0, 2, 2}}, {1, 2}},
                       {{{0, 0, 5, 1}}, {1, 2, 3, 4, 5}},
                       {{{0, 0, 1, 0}, {0, 1, 1, 0}}, {1, 2}},
                       {}};
  for (const Batch& batch : bad) CHECK_THROWS_AS(runner.forward(batch, {}), Error);
  CHECK(runner.forward({{{0, 0, 1, 1}}, {1}}, {}).size() == 320);
}

TEST_CASE("the fingerprint follows the weights and the settings, not the file's name") {
  const std::string original = SeededFile(small).source.fingerprint();
  CHECK(SeededFile(small).source.fingerprint() == original);
  SeededModel retrained = small;
  retrained.seed = 2;
  CHECK(SeededFile(retrained).source.fingerprint() != original);
  const auto stretch = [](TensorIndex& index) {
    index.metadata.values["llama.rope.freq_base"] = 5.0;
  };
  CHECK(SeededFile(small, stretch).source.fingerprint() != original);
}

}  // namespace baton::testing
