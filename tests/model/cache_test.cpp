#include <algorithm>

#include "planner/cache_shape.hpp"
#include "runtime/model/model_runner.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

constexpr int layers = 4;
const SeededModel model{.layers = layers};

// The model in two blocks.
struct Pair {
  Pair(const TensorSource& source, int at, const Workload& workload)
      : cut(at),
        first(source, {{0, at}, StageRole::first, workload}),
        last(source, {{at, layers}, StageRole::last, workload}) {}

  ModelRunner& holder_of(int layer) { return layer < cut ? first : last; }

  std::vector<float> logits(int slot, int position, int count) {
    const Batch batch{{{slot, position, count, 1}}, seeded_tokens(count, position)};
    const auto row = last.forward(batch, first.forward(batch, {}));
    return {row.begin(), row.end()};
  }

  int cut;
  ModelRunner first;
  ModelRunner last;
};

}  // namespace

TEST_CASE("a cache moved in pieces to blocks with other cuts and streams gives the same bits") {
  const SeededFile file(model);
  constexpr int held = 90;
  std::mt19937 random(3);
  for (const char* name : {"F16", "Q8_0", "Q4_0", "F32"}) {
    const auto type = TensorType::parse(name);
    CAPTURE(type.name());
    Pair from(file.source, 1,
              {.context = 128, .streams = 3, .micro_batch = 96, .cache_type = type});
    Pair to(file.source, 3, {.context = 200, .streams = 2, .micro_batch = 96, .cache_type = type});
    from.logits(2, 0, held);
    to.logits(0, 0, 10);
    const auto neighbour = to.logits(0, 10, 1);
    CHECK(to.logits(1, held, 1) != from.logits(2, held, 1));

    Bytes moved = 0;
    for (int layer = 0; layer < layers; ++layer) {
      for (int end = held; end > 0;) {
        const int begin = std::max(0, end - static_cast<int>(random() % 12));  // at times empty
        const auto bytes = from.holder_of(layer).save_cache({2, layer, begin, end});
        to.holder_of(layer).restore_cache({1, layer, begin, end}, bytes);
        moved += bytes.size();
        end = begin;
      }
    }
    for (int position = held; position < held + 3; ++position) {
      CHECK(to.logits(1, position, 1) == from.logits(2, position, 1));
    }
    CHECK(to.logits(0, 10, 1) == neighbour);

    const Bytes priced = cache_shapes(file.source.index())[0]->token_bytes(type);
    CHECK(to.first.cache_bytes_per_token() == 3 * priced);
    CHECK(moved == priced * layers * held);
  }
}

TEST_CASE("a copied prefix continues with the same bits") {
  const SeededFile file(model);
  Pair pair(file.source, 2, {.context = 320, .streams = 2, .micro_batch = 300});
  pair.logits(1, 0, 300);
  for (ModelRunner* block : {&pair.first, &pair.last}) block->copy_prefix({1, 0, 290});
  CHECK(pair.logits(0, 290, 2) == pair.logits(1, 290, 2));
}

TEST_CASE("a bad span is refused, and changes nothing") {
  const SeededFile file(model);
  Pair pair(file.source, 2, {.context = 16, .streams = 2, .micro_batch = 16});
  pair.logits(1, 0, 16);
  ModelRunner& block = pair.last;
  const CacheSpan whole{1, 3, 0, 16};
  const auto before = block.save_cache(whole);
  const std::vector<std::byte> one_token(before.size() / 16);

  constexpr int most = std::numeric_limits<int>::max();
  const CacheSpan bad[] = {{-1, 3, 0, 1}, {2, 3, 0, 1},   {1, 1, 0, 1},
                           {1, 4, 0, 1},  {1, -1, 0, 1},  {1, 3, -1, 0},
                           {1, 3, 1, 0},  {1, 3, 16, 17}, {1, 3, -most, most}};
  for (const CacheSpan& span : bad) {
    CHECK_THROWS_AS(block.save_cache(span), Error);
    CHECK_THROWS_AS(block.restore_cache(span, one_token), Error);
  }
  for (const int end : {0, 2}) {
    check_refuses<Error>([&] { block.restore_cache({1, 3, 0, end}, one_token); },
                         {"512 bytes", "layer 3", "F16"});
  }
  for (const PrefixCopy& copy : {PrefixCopy{0, 1, 17}, {0, 1, -1}, {2, 1, 1}, {0, -1, 1}}) {
    CHECK_THROWS_AS(block.copy_prefix(copy), Error);
  }
  CHECK(block.save_cache(whole) == before);
}

}  // namespace baton::testing
