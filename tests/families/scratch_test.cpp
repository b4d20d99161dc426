#include "planner/scratch.hpp"

#include "base/temp_dir.hpp"
#include "bench/shapes/shapes.hpp"
#include "planner/blocks.hpp"
#include "tests/families/family_file.hpp"

namespace baton::testing {
namespace {

// A full step at the end of the context. The first stream has what the others leave of it.
Batch last_step(const Workload& workload, int others_each) {
  Batch batch{.tokens = std::vector<Token>(workload.micro_batch)};
  for (int slot = 0; slot < workload.streams; ++slot) {
    const int count =
        slot > 0 ? others_each : workload.micro_batch - (workload.streams - 1) * others_each;
    batch.runs.push_back({slot, workload.context - count, count, 1});
  }
  return batch;
}

// The most that any stage of a split in one or two takes for a step, over what was planned for it.
double share_of_plan(TensorIndex index, const Workload& workload, int others_each = 1) {
  const TempDir folder;
  index.files = {folder.write("unread.gguf", "")};
  const TensorSource source(index);
  const ModelCost model = price_model(index, {});
  const Scratch planned = scratch_for(model, workload);
  const auto share = [&](LayerRange layers, int block, int blocks) {
    const auto role = role_of_rank(rank_of_block(block, blocks), blocks);
    const Bytes taken = step_bytes(source, {.layers = layers, .role = role, .workload = workload},
                                   last_step(workload, others_each));
    return 1.0 * taken / (planned.activations + (samples(role) ? planned.logits / 2 : 0));
  };
  const int end = model.layer_count();
  double most = share({0, end}, 0, 1);
  if (const std::vector<int> cuts = legal_cuts(index); !cuts.empty())
    most = std::max({most, share({0, cuts.back()}, 0, 2), share({cuts.front(), end}, 1, 2)});
  return most;
}

void check_planned(const TensorIndex& index) {
  const auto workload = [](int context, int streams, int micro_batch = 256) {
    return Workload{
        .context = context, .streams = streams, .micro_batch = micro_batch, .logit_rows = streams};
  };
  const double usual = share_of_plan(index, workload(4096, 1));
  CHECK(usual <= 1);
  CHECK(usual > 0.25);
  const double longest = share_of_plan(index, workload(1 << 20, 1));
  CHECK(longest <= 1);
  CHECK(longest > 0.5);
  CHECK(share_of_plan(index, workload(16, 1, 16)) <= 1);
  CHECK(share_of_plan(index, workload(4096, 3)) <= 1);
  CHECK(share_of_plan(index, workload(4096, 8), 32) <= 1);
  CHECK(share_of_plan(index, workload(512, 64, 64)) <= 1);
}

TEST_CASE("each family's steps fit the scratch memory that was planned, and use much of it") {
  for_each_family(
      [](const Family& family) { check_planned(family.recipe(TensorType::parse("Q8_0")).index); });
}

TEST_CASE("so do those of published shapes, also with no wide experts to hide their attention") {
  for (auto& shape : bench::published_shapes()) {
    CAPTURE(shape.first);
    TensorIndex& index = shape.second;
    check_planned(index);
    const auto used =
        index.metadata.values.find(architecture_key(index.metadata, "expert_used_count"));
    if (used == index.metadata.values.end()) continue;
    used->second = std::int64_t{1};
    check_planned(index);
  }
}

}  // namespace
}  // namespace baton::testing
