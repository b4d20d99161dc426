#include "planner/model_cost.hpp"
#include "runtime/model/paging/expert_cache.hpp"
#include "tests/families/family_file.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// No CPU repacks this type, so resident and paged experts have the same kernels.
const TensorType plain_type = TensorType::parse("Q5_1");

Bytes expert_bytes(const TensorSource& source) {
  Bytes bytes = 0;
  for (const LayerCost& layer : price_model(source.index(), {}).layers) bytes += layer.expert_bytes;
  return bytes;
}

Recipe mixture() {
  return std::ranges::find(families(), "qwen3moe", &Family::name)->recipe(plain_type);
}

}  // namespace

TEST_CASE("paged experts give the bits of resident ones, whatever the room and the threads") {
  for_each_family([](const Family& family) {
    const FamilyFile file(family.recipe(plain_type));
    const Bytes experts = expert_bytes(file.source);
    if (experts == 0) return;
    for (const auto& [room, threads] : {std::pair<Bytes, int>(1, 1), {experts / 3, 2}}) {
      BlockSpec spec{.workload = small_steps, .threads = threads};
      Stages resident(file.source, {}, spec);
      spec.expert_cache_bytes = room;
      Stages paged(file.source, {}, spec);
      const std::vector<Token> tokens = seeded_tokens(42);
      CHECK(paged.logits(tokens) == resident.logits(tokens));
      CHECK(paged.runners.front().paging().misses > 0);
      CHECK(paged.runners.front().weight_bytes() <
            resident.runners.front().weight_bytes() - experts * 9 / 10);
    }
  });
}

TEST_CASE("a chunk reads each expert at most once") {
  const FamilyFile file(mixture());
  Stages paged(file.source, {}, {.workload = small_steps, .expert_cache_bytes = 1});
  paged.forward({{{0, 0, 32, 32}}, seeded_tokens(32)});
  const Bytes read = paged.runners.front().paging().bytes_read;
  CHECK((read <= expert_bytes(file.source) && read > expert_bytes(file.source) / 2));
}

TEST_CASE("the most used experts stay, though others pass through in a cycle") {
  const FamilyFile file(mixture());
  const TensorInfo* stack = file.source.find("blk.0.ffn_up_exps.weight");
  ExpertCache cache(file.source);
  cache.add_layer(0, {stack}, nullptr);
  cache.load(3 * UncachedFile::room_for(stack->bytes() / 8), {}, {});
  const auto misses_of = [&](int expert) {
    const std::uint64_t before = cache.counts().misses;
    cache.request(0, std::array{ExpertCache::Demand{expert, 1}});
    cache.give_back(cache.take().value());
    return cache.counts().misses - before;
  };
  for (int round = 0; round < 20; ++round) {
    for (const int favourite : {6, 7, 6, 7}) CHECK((misses_of(favourite) == 0 || round == 0));
    for (int other = 0; other < 6; ++other) misses_of(other);
  }
}

TEST_CASE("a read that fails is an error, and neither a hang nor a wrong result") {
  const FamilyFile file(mixture());
  Stages paged(file.source, {}, {.workload = small_steps, .threads = 2, .expert_cache_bytes = 1});
  std::filesystem::resize_file(file.path, std::filesystem::file_size(file.path) / 2);
  for (int attempt = 0; attempt < 2; ++attempt) {
    check_refuses<Error>([&] { paged.logits(seeded_tokens(20)); },
                         {"cannot read", file.path.string()});
  }
}

}  // namespace baton::testing
