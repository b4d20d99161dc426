#include "tests/families/family_file.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

constexpr int delta_layers = 2;
const BlockSpec long_steps{
    .workload = {.context = 700, .streams = 2, .micro_batch = 700, .logit_rows = 4}};

// The qwen35 family up to its first attention, whose rounded cache would hide a small error.
Recipe delta_only() {
  Recipe recipe = qwen35_families().front().recipe(TensorType::parse("F32"));
  recipe.set("block_count", delta_layers);
  std::erase_if(recipe.index.tensors, [](const TensorInfo& tensor) {
    return tensor.name.starts_with("blk.2.") || tensor.name.starts_with("blk.3.");
  });
  return recipe;
}

// The last token's logits, after one run from `position`.
std::vector<float> run(Stages& stages, int slot, std::span<const Token> tokens, int position) {
  const auto rest = tokens.subspan(position);
  return stages.forward(
      {{{slot, position, static_cast<int>(rest.size()), 1}}, {rest.begin(), rest.end()}});
}

// Gives the bytes that passed.
Bytes send(Stages& from, Stages& to, int slot, int begin, int end) {
  Bytes total = 0;
  for (int layer = 0; layer < delta_layers; ++layer) {
    const auto bytes = from.runners.front().save_cache({slot, layer, begin, end});
    to.runners.front().restore_cache({slot, layer, begin, end}, bytes);
    total += bytes.size();
  }
  return total;
}

// A stage and its standby under all that a scheduler may do to them.
class Walk {
 public:
  Walk(const TensorSource& source, unsigned seed)
      : stage_(source, {}, long_steps),
        standby_(source, {}, long_steps),
        fresh_(source, {}, long_steps),
        random_(seed) {}

  void step() {
    const int slot = below(2);
    Stream& stream = streams_[slot];
    const int choice = below(40);
    if (choice == 0 || stream.length() > 500) {
      stream = {};
    } else if (choice == 1) {
      stream = streams_[1 - slot];
      stream.sent = 0;
      go_back(stream);
      stage_.runners.front().copy_prefix({1 - slot, slot, stream.length()});
    } else if (choice < 8) {
      go_back(stream);
    } else if (choice < 12) {
      skip_and_run(slot, stream);
    } else if (choice < 18) {
      feed(slot, stream);
    }
    extend(slot, stream, 1 + (below(6) == 0 ? below(150) : below(12)));
  }

 private:
  struct Stream {
    std::vector<Token> tokens;
    int floor = 0;
    int sent = 0;

    int length() const { return static_cast<int>(tokens.size()); }
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }

  void go_back(Stream& stream) {
    const int most = stream.length() - stream.floor;
    stream.tokens.resize(stream.length() - (below(3) == 0 ? most : below(most + 1)));
    stream.sent = std::min(stream.sent, stream.length());
  }

  void check_run(Stages& stages, int slot, std::span<const Token> tokens, int position) {
    CAPTURE(position);
    CHECK(relative_error(run(stages, slot, tokens, position), run(fresh_, 0, tokens, 0)) < 1e-4);
  }

  void extend(int slot, Stream& stream, int count) {
    const int position = stream.length();
    std::ranges::copy(seeded_tokens(count, random_()), std::back_inserter(stream.tokens));
    check_run(stage_, slot, stream.tokens, position);
    stream.floor = std::max(stream.floor, stream.length() - rollback_reach);
  }

  void skip_and_run(int slot, Stream& stream) {
    const int position = stream.length() + 1 + below(20);
    const int end = position + 1 + below(20);
    const std::vector<float> garbage = run(stage_, slot, seeded_tokens(end), position);
    CHECK(std::ranges::all_of(garbage, [](float logit) { return std::isfinite(logit); }));
    stream.floor = std::max(stream.floor, end - rollback_reach);
  }

  // The standby's own run is then undone by sending its span again.
  void feed(int slot, Stream& stream) {
    if (stream.length() == stream.floor) return;
    while (stream.sent < stream.length()) {
      const int end = std::min(stream.length(), stream.sent + 1 + below(140));
      send(stage_, standby_, slot, std::exchange(stream.sent, end), end);
    }
    stream.sent = stream.floor + below(stream.length() - stream.floor);
    const auto listed = standby_.runners.front().checkpoints(slot).value_or(std::vector<int>{});
    CHECK((stream.sent == 0 || std::ranges::count(listed, stream.sent) == 1));
    check_run(standby_, slot, stream.tokens, stream.sent);
  }

  Stages stage_;
  Stages standby_;
  Stages fresh_;
  std::mt19937 random_;
  std::array<Stream, 2> streams_;
};

}  // namespace

TEST_CASE("a recurrent state stays true through rollbacks, skipped steps, copies and transfers") {
  const FamilyFile file(delta_only());
  const char* steps = std::getenv("BATON_STEPS");
  Walk walk(file.source, 1);
  for (int step = 0; step < (steps != nullptr ? std::stoi(steps) : 150); ++step) {
    CAPTURE(step);
    walk.step();
  }
}

TEST_CASE("a standby is sent a recurrent state only when it is far behind") {
  const FamilyFile file(delta_only());
  Stages stage(file.source, {}, long_steps);
  Stages standby(file.source, {}, long_steps);
  const std::vector<Token> tokens = seeded_tokens(500);
  const Bytes token_bytes = stage.runners.front().cache_bytes_per_token().value_or(0);
  run(stage, 0, std::span(tokens).first(300), 0);
  CHECK(send(stage, standby, 0, 0, 200) == 0);
  CHECK(standby.runners.front().checkpoints(0) == std::vector<int>{});
  CHECK(send(stage, standby, 0, 200, 300) > rollback_reach * token_bytes);
  Bytes largest = 0;
  for (int position = 300; position < 499; ++position) {
    run(stage, 0, std::span(tokens).first(position + 1), position);
    largest = std::max(largest, send(stage, standby, 0, position, position + 1));
  }
  CHECK(largest < 2 * token_bytes);
  CHECK(run(standby, 0, tokens, 499) == run(stage, 0, tokens, 499));
}

TEST_CASE("bytes that do not suit a recurrent span are refused, and change nothing") {
  const FamilyFile file(delta_only());
  Stages stage(file.source, {}, long_steps);
  ModelRunner& runner = stage.runners.front();
  run(stage, 0, seeded_tokens(100), 0);
  const auto before = runner.checkpoints(0);
  const auto bytes = runner.save_cache({0, 0, 10, 100});
  for (const std::size_t size : {std::size_t{3}, bytes.size() - 4})
    CHECK_THROWS_AS(runner.restore_cache({0, 0, 10, 100}, std::span(bytes).first(size)), Error);
  for (const CacheSpan span : {CacheSpan{0, 0, 50, 100}, {0, 0, 10, 99}, {2, 0, 10, 100}})
    CHECK_THROWS_AS(runner.restore_cache(span, bytes), Error);
  CHECK(runner.checkpoints(0) == before);
}

TEST_CASE("a layer whose state would not fit in a frame is refused") {
  constexpr int length = 4096;  // of a head, in place of 32
  Recipe recipe = delta_only();
  recipe.set("ssm.state_size", length);
  recipe.set("ssm.inner_size", 4 * length);
  const FamilyFile file(recipe);
  TensorIndex index = file.source.index();
  for (TensorInfo& tensor : index.tensors) {
    const auto is = [&](const char* name) { return tensor.name.contains(name); };
    if (is("attn_qkv") || is("attn_gate") || is("ssm_conv1d")) tensor.dims[1] *= length / 32;
    if (is("ssm_norm") || is("ssm_out")) tensor.dims[0] *= length / 32;
  }
  check_refuses([&] { check_model(TensorSource(index), small_steps); },
                {"layer 0's state", "200 MB"});
}

TEST_CASE("gated delta settings that baton does not implement are refused by name") {
  const auto check_refused = [](const std::string& key, const Metadata::Value& value) {
    Recipe recipe = qwen35_families().front().recipe(TensorType::parse("Q8_0"));
    recipe.set(key, value);
    check_refuses([&] { check_model(FamilyFile(recipe).source, small_steps); }, {key});
  };
  check_refused("ssm.group_count", std::int64_t{3});
  check_refused("ssm.inner_size", std::int64_t{256});
  check_refused("ssm.conv_kernel", std::int64_t{9});
  check_refused("rope.dimension_sections", std::vector<std::int64_t>{2, 2, 2, 2});
}

}  // namespace baton::testing
