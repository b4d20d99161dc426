#pragma once

#include <list>

#include "planner/cache_shape.hpp"
#include "runtime/model/model_runner.hpp"

namespace baton::testing {

// A model cut into blocks, which run one after another in this thread.
class Stages {
 public:
  // Each block is `like` but for its role and its part of the layers. `cuts` are in order.
  Stages(const TensorSource& source, std::vector<int> cuts, BlockSpec like)
      : chunk_(std::min({70, like.workload.micro_batch, like.workload.logit_rows})) {
    cuts.push_back(static_cast<int>(cache_shapes(source.index()).size()));
    const auto world_size = static_cast<int>(cuts.size());
    std::vector<std::string> devices = like.layer_devices;
    devices.resize(cuts.back(), "cpu");
    for (int block = 0; block < world_size; ++block) {
      like.layers = {block > 0 ? cuts[block - 1] : 0, cuts[block]};
      like.layer_devices = {devices.begin() + like.layers.begin, devices.begin() + cuts[block]};
      like.role = role_of_rank(rank_of_block(block, world_size), world_size);
      runners.emplace_back(source, like);
    }
  }

  std::vector<float> forward(const Batch& batch) {
    std::span<const float> values;
    for (ModelRunner& runner : runners) values = runner.forward(batch, values);
    return {values.begin(), values.end()};
  }

  // The logits of every position from `position` on: in chunks, and the last eight one by one.
  std::vector<float> logits(std::span<const Token> tokens, int slot = 0, int position = 0) {
    std::vector<float> all;
    while (position < std::ssize(tokens)) {
      const int left = static_cast<int>(tokens.size()) - position;
      const int count = left > 8 ? std::min(left - 8, chunk_) : 1;
      const auto first = tokens.begin() + position;
      const auto rows = forward({{{slot, position, count, count}}, {first, first + count}});
      all.append_range(rows);
      position += count;
    }
    return all;
  }

  std::list<ModelRunner> runners;

 private:
  int chunk_;
};

}  // namespace baton::testing
