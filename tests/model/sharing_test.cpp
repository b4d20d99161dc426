#include <algorithm>
#include <fstream>
#include <future>
#include <thread>

#include "runtime/model/model_blocks.hpp"
#include "runtime/model/model_runner.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

// Q4_0 is repacked on most CPUs.
const SeededModel model{.layers = 4, .tied = true, .type = TensorType::parse("Q4_0")};

BlockSpec spec_of(int begin, int end) {
  const bool last = end == model.layers;
  const StageRole role = begin == 0 ? (last ? StageRole::single : StageRole::first)
                                    : (last ? StageRole::last : StageRole::middle);
  return {.layers = {begin, end},
          .role = role,
          .workload = {.context = 32, .micro_batch = 8},
          .threads = 2};
}

std::vector<float> output_of(BlockRunner& block, const BlockSpec& spec) {
  const auto tokens = seeded_tokens(embeds(spec.role) ? 0 : 8 * static_cast<int>(model.width));
  const auto values = block.forward({{{0, 0, 8, 1}}, seeded_tokens(8)},
                                    std::vector<float>(tokens.begin(), tokens.end()));
  return {values.begin(), values.end()};
}

// Loads the block, and gives the total that it reported.
Bytes bytes_read_by(BlockRunner& block) {
  std::vector<Bytes> steps;
  Bytes reported = 0;
  block.load({}, [&, caller = std::this_thread::get_id()](auto, Bytes done, Bytes total) {
    CHECK((std::this_thread::get_id() == caller));
    steps.push_back(done);
    reported = total;
  });
  REQUIRE(!steps.empty());
  CHECK(std::ranges::is_sorted(steps));
  CHECK(steps.back() == reported);
  return reported;
}

struct Fixture {
  Bytes bytes_of(std::initializer_list<std::string_view> prefixes) const {
    Bytes total = 0;
    for (const TensorInfo& tensor : file.source.index().tensors) {
      for (const auto prefix : prefixes)
        total += tensor.name.starts_with(prefix) ? tensor.bytes() : 0;
    }
    return total;
  }

  std::vector<float> fresh_output(const BlockSpec& spec) const {
    ModelRunner fresh(file.source, spec);
    return output_of(fresh, spec);
  }

  std::unique_ptr<BlockRunner> loaded(const BlockSpec& spec) {
    auto block = blocks.declare(spec);
    block->load({}, {});
    return block;
  }

  SeededFile file{model};
  ModelBlocks blocks{std::make_shared<TensorSource>(file.source.index())};
};

}  // namespace

TEST_CASE_FIXTURE(Fixture, "a block reads only what its predecessor lacked, for the same bits") {
  auto block = blocks.declare(spec_of(0, 2));
  CHECK(bytes_read_by(*block) == bytes_of({"token_embd", "rope_freqs", "blk.0.", "blk.1."}));
  const std::pair<BlockSpec, Bytes> moves[] = {
      {spec_of(1, 4), bytes_of({"blk.2.", "blk.3.", "output_norm"})},  // the table is now the head
      {spec_of(0, 4), bytes_of({"blk.0."})},
      {spec_of(1, 3), 0},
      {spec_of(0, 3), bytes_of({"token_embd", "blk.0."})}};  // which went with their last holder
  for (const auto& [spec, missing] : moves) {
    block = blocks.declare(spec);
    CHECK(bytes_read_by(*block) == missing);
    CHECK(output_of(*block, spec) == fresh_output(spec));
  }
}

TEST_CASE_FIXTURE(Fixture, "a block loads beside one that computes and is then destroyed") {
  auto old = loaded(spec_of(0, 3));
  const auto expected = output_of(*old, spec_of(0, 3));
  auto next = blocks.declare(spec_of(1, 4));
  auto loading = std::async(std::launch::async, [&] { return bytes_read_by(*next); });
  for (int step = 0; step < 5; ++step) CHECK(output_of(*old, spec_of(0, 3)) == expected);
  old.reset();
  CHECK(loading.get() == bytes_of({"blk.3.", "output_norm"}));
  CHECK(output_of(*next, spec_of(1, 4)) == fresh_output(spec_of(1, 4)));
}

TEST_CASE_FIXTURE(Fixture, "blocks declared together share weights, each once, but no cache") {
  const auto one = blocks.declare(spec_of(0, 4));
  const auto other = blocks.declare(spec_of(0, 4));
  CHECK(bytes_read_by(*one) == bytes_of({""}));
  CHECK(bytes_read_by(*other) == 0);
  const auto empty = other->save_cache({0, 0, 0, 8});
  output_of(*one, spec_of(0, 4));
  CHECK(one->save_cache({0, 0, 0, 8}) != empty);
  CHECK(other->save_cache({0, 0, 0, 8}) == empty);
}

TEST_CASE_FIXTURE(Fixture, "weights of another requantisation are not shared") {
  const auto stored = loaded(spec_of(0, 4));
  BlockSpec spec = spec_of(0, 4);
  spec.requantised_to = "Q2_K";
  const auto converted = blocks.declare(spec);
  CHECK(bytes_read_by(*converted) == bytes_of({""}));
  CHECK(output_of(*converted, spec) == fresh_output(spec));
}

TEST_CASE_FIXTURE(Fixture, "a stopped load leaves nothing for a later block to share") {
  const BlockSpec spec = spec_of(0, 4);
  const auto old = loaded(spec_of(0, 1));
  const Bytes missing = bytes_of({"blk.1.", "blk.2.", "blk.3.", "output_norm"});
  for (const Bytes stop_at : {Bytes{0}, missing / 2, missing * 9 / 10}) {
    const auto stopped = blocks.declare(spec);
    std::stop_source stop;
    const auto stop_midway = [&](auto, Bytes done, Bytes) {
      if (done >= stop_at) stop.request_stop();
    };
    check_refuses<Error>([&] { stopped->load(stop.get_token(), stop_midway); }, {"cancelled"});
    check_refuses<Error>([&] { output_of(*stopped, spec); }, {"not loaded"});
    check_refuses<Error>([&] { stopped->save_cache({0, 0, 0, 1}); }, {"not loaded"});

    const auto later = blocks.declare(spec);
    CHECK(bytes_read_by(*later) == missing);
    CHECK(output_of(*later, spec) == fresh_output(spec));
  }
  CHECK(output_of(*old, spec_of(0, 1)) == fresh_output(spec_of(0, 1)));
}

TEST_CASE_FIXTURE(Fixture, "a load whose reads fail leaves nothing to share, and may be retried") {
  const auto block = blocks.declare(spec_of(0, 4));
  const auto whole = read_file(file.path, 16 * megabyte);
  std::filesystem::resize_file(file.path, whole.size() / 2);
  CHECK_THROWS_AS(block->load({}, {}), Error);
  std::ofstream(file.path, std::ios::binary) << whole;
  CHECK(bytes_read_by(*blocks.declare(spec_of(0, 4))) == bytes_of({""}));
  block->load({}, {});
  CHECK(output_of(*block, spec_of(0, 4)) == fresh_output(spec_of(0, 4)));
}

TEST_CASE_FIXTURE(Fixture, "a block outlives its maker, and a stop after its load") {
  const auto block =
      ModelBlocks(std::make_shared<TensorSource>(file.source.index())).declare(spec_of(0, 4));
  std::stop_source stop;
  block->load(stop.get_token(), {});
  stop.request_stop();
  CHECK(output_of(*block, spec_of(0, 4)) == fresh_output(spec_of(0, 4)));
}

}  // namespace baton::testing
