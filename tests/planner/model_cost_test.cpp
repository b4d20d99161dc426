#include "planner/model_cost.hpp"

#include "planner/glm_flash_index.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

void add(TensorIndex& index, const std::string& stem, std::vector<std::int64_t> dims) {
  index.tensors.push_back({stem + ".weight", std::move(dims), TensorType::parse("F32")});
}

// Two layers of width 64, each with a norm, a feed-forward matrix and `attention`.
TensorIndex small_index(const std::map<std::string, std::int64_t>& attention) {
  TensorIndex index;
  add(index, "token_embd", {64, 100});
  add(index, "output_norm", {64});
  for (const std::string block : {"blk.0.", "blk.1."}) {
    add(index, block + "attn_norm", {64});
    add(index, block + "ffn_up", {64, 256});
    for (const auto& [stem, outputs] : attention) add(index, block + stem, {64, outputs});
  }
  return index;
}

TensorIndex described_index() {
  TensorIndex index = small_index({{"attn_k", 16}, {"attn_v", 16}});
  index.metadata.values = {{"general.architecture", std::string("m")},
                           {"m.block_count", std::int64_t{2}},
                           {"m.embedding_length", std::int64_t{64}},
                           {"m.attention.head_count", std::int64_t{4}}};
  return index;
}

TEST_CASE("the GLM shape has 45 layers, 11 latent caches and 143 MB of recurrent matrices") {
  const TensorIndex index = glm_flash_shaped_index();
  const ModelCost model = price_model(index, {});
  Bytes total = 0;
  for (const TensorInfo& tensor : index.tensors) total += tensor.bytes();
  CHECK(model.checkpoint_bytes() == total);
  CHECK(total / 1e9 == doctest::Approx(93).epsilon(0.02));
  CHECK(model.unused_bytes / 1e9 == doctest::Approx(2.79).epsilon(0.01));
  CHECK(model.hop_width == 16'384);
  REQUIRE(model.layer_count() == 45);
  CHECK(model.layers[2].expert_bytes == 0);
  CHECK(model.layers[3].active_fraction == doctest::Approx(8.0 / 288));
  for (int i = 0; i < 45; ++i) {
    const CacheShape& cache = model.layers[i].cache;
    CHECK(cache.kind == (i % 4 == 3 ? CacheKind::latent : CacheKind::recurrent));
    CHECK(cache.state_bytes == (i % 4 == 3 ? 0 : (64 * 128 * 128 + 3 * 3 * 8192) * 4));
    const int with_rollback = 3 * 64 * 128 * 128 + 135 * (3 * 8192 + 8192 + 64);
    CHECK(cache.bytes({.context = 1000}) ==
          (i % 4 == 3 ? 1000 * (512 + 3 * 128) * 2 : with_rollback * 4));
  }
}

TEST_CASE(
    "a listing without metadata takes experts_used from the cluster, or says what it assumed") {
  TensorIndex index = glm_flash_shaped_index();
  CHECK(price_model(index, {.experts_used = 4}).experts_used == 8);
  index.metadata = {};
  CHECK(price_model(index, {.experts_used = 4}).experts_used == 4);
  check_mentions(price_model(index, {}).notes.at(0), {"8 experts", "experts_used"});
  check_refuses([&] { price_model(index, {.experts_used = 300}); }, {"300", "288"});
}

TEST_CASE("tensors outside the layers go to the stages that need them") {
  TensorIndex index = described_index();
  add(index, "position_embd", {64, 10});
  add(index, "rope_freqs", {8});
  const Bytes layer = (64 + 64 * 256 + 2 * 64 * 16) * 4;
  const Bytes table = 64 * 100 * 4;
  const ModelCost tied = price_model(index, {});
  CHECK(tied.vocabulary == 100);
  CHECK(tied.weight_bytes({0, 1}) == 32 + layer + table + 2560);
  CHECK(tied.weight_bytes({1, 2}) == 32 + layer + table + 256);
  CHECK(tied.weight_bytes({0, 2}) == 32 + 2 * layer + table + 2560 + 256);
  add(index, "output", {64, 100});
  CHECK(price_model(index, {}).weight_bytes({0, 2}) == tied.weight_bytes({0, 2}) + table);
  CHECK(tied.notes.empty());
  add(index, "BLK.0.attn_q", {64, 64});
  check_mentions(price_model(index, {}).notes.at(0), {"unknown use", "BLK.0.attn_q"});
}

TEST_CASE("a cache follows the metadata and its defaults, without padding") {
  TensorIndex index = described_index();
  const Workload workload{.context = 1001, .streams = 3};
  CHECK(cache_shapes(index)[0]->bytes(workload) == 1001 * 3 * (64 + 64) * 2);

  auto& values = index.metadata.values;
  values["m.attention.head_count_kv"] = std::vector<std::int64_t>{2, 1};
  values["m.attention.key_length"] = std::int64_t{32};
  CHECK(cache_shapes(index)[0]->token_bytes(TensorType::parse("q8_0")) == (2 + 1) * 34);
  CHECK(cache_shapes(index)[1]->bytes(workload) == 1001 * 3 * (32 + 16) * 2);

  values["m.attention.sliding_window"] = std::int64_t{100};
  CHECK(cache_shapes(index)[0]->kind == CacheKind::full);
  values["m.attention.sliding_window_pattern"] = std::vector<std::int64_t>{1, 0};
  CHECK(cache_shapes(index)[0]->tokens_kept(workload) == 100 + workload.micro_batch);
  CHECK(cache_shapes(index)[1]->tokens_kept(workload) == 1001);

  values["m.attention.head_count_kv"] = std::int64_t{-1};
  check_refuses([&] { cache_shapes(index); }, {"head_count_kv", "-1"});
}

// Twelve layers that look back 1,000 tokens where they are windowed.
TensorIndex windowed_index(const std::string& architecture) {
  TensorIndex index;
  for (int layer = 0; layer < 12; ++layer)
    add(index, fmt::format("blk.{}.attn_k", layer), {64, 64});
  index.metadata.values = {{"general.architecture", architecture},
                           {architecture + ".embedding_length", std::int64_t{64}},
                           {architecture + ".attention.head_count", std::int64_t{4}},
                           {architecture + ".attention.sliding_window", std::int64_t{1000}}};
  return index;
}

std::string windows(const TensorIndex& index) {
  std::string marks;
  for (const auto& shape : cache_shapes(index)) marks += shape->window > 0 ? 'w' : '-';
  return marks;
}

TEST_CASE(
    "windows follow the architecture's pattern or the file's period, and else count as full") {
  CHECK(windows(windowed_index("gemma2")) == "w-w-w-w-w-w-");
  CHECK(windows(windowed_index("gemma3")) == "wwwww-wwwww-");
  CHECK(windows(windowed_index("laguna")) == "-www-www-www");
  CHECK(windows(windowed_index("unheard-of")) == "------------");
  CHECK(cache_shapes(windowed_index("llama4"))[0]->window == 8192);
  TensorIndex index = windowed_index("cohere2");
  index.metadata.values["cohere2.attention.sliding_window_pattern"] = std::int64_t{3};
  CHECK(windows(index) == "ww-ww-ww-ww-");
  index.metadata.values["cohere2.attention.sliding_window"] = std::int64_t{0};
  CHECK(windows(index) == "------------");
}

TEST_CASE("the last layers may borrow the caches of the last earlier ones of their kind") {
  TensorIndex index = windowed_index("gemma3n");
  index.metadata.values["gemma3n.attention.shared_kv_layers"] = 7.0;
  const auto shapes = cache_shapes(index);
  CHECK(!shapes[4]->borrowed_from);
  CHECK(shapes[5]->borrowed_from == 3);
  CHECK(shapes[9]->borrowed_from == 4);
  CHECK(shapes[9]->bytes({}) == 0);
}

TEST_CASE("a look-up table outside the layers takes the first stage's memory and no time") {
  TensorIndex index = described_index();
  const ModelCost before = price_model(index, {});
  add(index, "ngram_embd", {64, 1'000'000});
  const ModelCost model = price_model(index, {});
  CHECK(model.weight_bytes({0, 1}) == before.weight_bytes({0, 1}) + 256 * megabyte);
  CHECK(model.weight_bytes({1, 2}) == before.weight_bytes({1, 2}));
  CHECK(model.layers[0].dense_bytes == before.layers[0].dense_bytes);
  CHECK(model.notes.empty());
}

TEST_CASE("without metadata a cache follows separate, square or fused matrices") {
  const auto widths = [](const std::map<std::string, std::int64_t>& attention) {
    const CacheShape shape = cache_shapes(small_index(attention))[1].value();
    return shape.key_width + shape.value_width;
  };
  CHECK(widths({{"attn_k", 16}, {"attn_v", 8}}) == 24);
  CHECK(widths({{"attn_k", 64}, {"attn_v", 64}}) == 128);
  CHECK(widths({{"attn_qkv", 96}, {"attn_output", 64}}) == 32);
}

TEST_CASE("an unknown cache stops the plan and names the ways out, each of which works") {
  const TensorIndex index = small_index({{"mystery", 64}});
  const auto token_bytes = [&](const Cluster& cluster) {
    return price_model(index, cluster).layers[0].cache.bytes({.context = 1});
  };
  check_refuses([&] { token_bytes({}); }, {"layer 0", "kv_bytes_per_layer_token", "on_unknown_kv"});
  CHECK(token_bytes({.cache_bytes_per_layer_token = 777}) == 777);
  CHECK(token_bytes({.on_unknown_cache = OnUnknownCache::assume}) == 2 * 64 * 2);
  CHECK(token_bytes({.on_unknown_cache = OnUnknownCache::ignore}) == 0);
}

TEST_CASE("a missing layer, no layers or an absurd layer number is refused") {
  TensorIndex index = small_index({{"attn_k", 16}});
  add(index, "blk.3.attn_k", {64, 16});
  check_refuses([&] { price_model(index, {}); }, {"layer 2", "missing"});
  add(index, "blk.99999999999.attn_k", {64, 16});
  check_refuses([&] { price_model(index, {}); }, {"blk.99999999999", "limit"});
  check_refuses([] { price_model({}, {}); }, {"no layers"});
}

TEST_CASE("only a default context shrinks to the model's, and a typical request shrinks with it") {
  TensorIndex index = described_index();
  index.metadata.values["m.context_length"] = std::int64_t{96};
  CHECK(workload_for({}, index).context == 4096);
  const Workload workload =
      workload_for({.workload = {.streams = 5}, .default_context = true}, index);
  CHECK(workload.context == 96);
  CHECK(workload.prompt_tokens == 64);
  CHECK(workload.reply_tokens == 32);
  CHECK(workload.streams == 5);
}

}  // namespace
}  // namespace baton::testing
