#include "runtime/model/step_inputs.hpp"

#include <ggml-backend.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "runtime/model/hyperparameters.hpp"
#include "runtime/model/recurrent_state.hpp"

namespace baton {
namespace {

// ggml packs tensors at 32 bytes, so one small input could put every activation after it across
// cache lines, which slows F16 products by a quarter. Each takes whole lines instead.
ggml_tensor* input(ggml_context& context, ggml_type type, std::int64_t columns,
                   std::int64_t rows = 1) {
  const auto per_line = static_cast<std::int64_t>(64 / ggml_type_size(type));
  ggml_tensor* room =
      ggml_new_tensor_1d(&context, type, (columns * rows / per_line + 1) * per_line);
  ggml_set_input(room);
  return ggml_view_2d(&context, room, columns, rows, ggml_row_size(type, columns), 0);
}

template <typename Values>
void set(ggml_tensor* tensor, const Values& values) {
  if (tensor->buffer == nullptr) return;
  const auto bytes = std::as_bytes(std::span(values));
  BATON_ASSERT(bytes.size() == ggml_nbytes(tensor));
  ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

// Inputs are in host memory, so the mask is written where it lies. A token's window may wrap
// around the end of the ring.
void fill_mask(ggml_tensor* mask, const Run& run, std::int64_t window, int rows_kept) {
  if (mask->buffer == nullptr) return;
  BATON_ASSERT(ggml_backend_buffer_is_host(mask->buffer));
  const ggml_fp16_t hidden = ggml_fp32_to_fp16(-std::numeric_limits<float>::infinity());
  auto* row = static_cast<ggml_fp16_t*>(mask->data);
  for (int end = run.position + 1; end <= run.position + run.count; ++end, row += mask->ne[0]) {
    const std::int64_t seen = window > 0 ? std::min<std::int64_t>(window, end) : end;
    const std::int64_t first = (end - seen) % rows_kept;
    const std::int64_t wrapped = std::max<std::int64_t>(0, first + seen - rows_kept);
    std::fill(std::fill_n(row, wrapped, ggml_fp16_t{0}), row + first, hidden);
    std::fill(std::fill_n(row + first, seen - wrapped, ggml_fp16_t{0}), row + mask->ne[0], hidden);
  }
}

void fill_cache(const CacheInputs& cache, std::int64_t window, const Batch& batch) {
  std::vector<std::int64_t> row_of;
  for (std::size_t r = 0; r < batch.runs.size(); ++r) {
    const Run& run = batch.runs[r];
    fill_mask(cache.masks[r], run, window, cache.rows_kept);
    const std::int64_t base = std::int64_t{run.slot} * cache.rows_kept;
    for (int i = 0; i < run.count; ++i)
      row_of.push_back(base + (run.position + i) % cache.rows_kept);
  }
  set(cache.rows, row_of);
}

CacheInputs cache_inputs(ggml_context& context, const StepShape& shape, std::int64_t rows_kept) {
  CacheInputs cache{static_cast<int>(rows_kept), input(context, GGML_TYPE_I64, shape.tokens)};
  for (const StepShape::Sequence& sequence : shape.sequences) {
    const int read = std::min(sequence.visible, cache.rows_kept);
    cache.masks.push_back(input(context, GGML_TYPE_F16, read, sequence.count));
  }
  return cache;
}

PoolInputs pool_inputs(ggml_context& context, const StepShape& shape, const CacheShape& layer,
                       const Workload& workload) {
  PoolInputs pools{layer, layer.pools(workload.context),
                   cache_inputs(context, shape, layer.tokens_kept(workload))};
  std::int64_t made = 0;
  for (const StepShape::Sequence& sequence : shape.sequences) {
    made += layer.pools(sequence.count);
    pools.masks.push_back(
        input(context, GGML_TYPE_F16, layer.pools(sequence.visible), sequence.count));
  }
  pools.members = input(context, GGML_TYPE_I32, layer.pool_span * made);
  pools.absences = input(context, GGML_TYPE_F32, layer.pool_span, made);
  pools.positions = input(context, GGML_TYPE_I32, made);
  pools.rows = input(context, GGML_TYPE_I64, made);
  return pools;
}

// A token sees the pools that end with it or before.
void fill_pool_mask(ggml_tensor* mask, const Run& run, std::int64_t pool_size) {
  if (mask->buffer == nullptr) return;
  BATON_ASSERT(ggml_backend_buffer_is_host(mask->buffer));
  const ggml_fp16_t hidden = ggml_fp32_to_fp16(-std::numeric_limits<float>::infinity());
  auto* row = static_cast<ggml_fp16_t*>(mask->data);
  for (int end = run.position + 1; end <= run.position + run.count; ++end, row += mask->ne[0])
    std::fill(std::fill_n(row, end / pool_size, ggml_fp16_t{0}), row + mask->ne[0], hidden);
}

void fill_pools(const PoolInputs& pools, const Batch& batch) {
  fill_cache(pools.ring, pools.shape.window, batch);
  const auto size = static_cast<int>(pools.shape.pool_size);
  const auto span = static_cast<int>(pools.shape.pool_span);
  const int ring_rows = pools.ring.rows_kept;
  std::vector<std::int32_t> members;
  std::vector<float> absences;
  std::vector<std::int32_t> positions;
  std::vector<std::int64_t> rows;
  for (std::size_t r = 0; r < batch.runs.size(); ++r) {
    const Run& run = batch.runs[r];
    fill_pool_mask(pools.masks[r], run, size);
    for (int i = 0; i < pools.shape.pools(run.count); ++i) {
      const int pool = run.position / size + i;
      positions.push_back(pool * size);
      rows.push_back(run.slot * pools.pools_kept + pool);
      for (int member = (pool + 1) * size - span; member < (pool + 1) * size; ++member) {
        members.push_back(run.slot * ring_rows + std::max(member, 0) % ring_rows);
        absences.push_back(member < 0 ? -std::numeric_limits<float>::infinity() : 0);
      }
    }
  }
  set(pools.members, members);
  set(pools.absences, absences);
  set(pools.positions, positions);
  set(pools.rows, rows);
}

OwnInputs expert_inputs(ggml_context& context, const Hyperparameters& model, std::int32_t absent) {
  return {model.own_experts, input(context, GGML_TYPE_I32, 1, model.routing.experts),
          input(context, GGML_TYPE_F32, 1, model.routing.experts), absent};
}

void fill_own(const OwnInputs& inputs, std::span<const std::int32_t> numbers) {
  std::vector<std::int32_t> places;
  std::vector<float> gains;
  for (const std::int32_t number : numbers) {
    const bool is_own = inputs.own.contains(number);
    places.push_back(is_own ? static_cast<std::int32_t>(number - inputs.own.begin) : inputs.absent);
    gains.push_back(is_own ? 1 : 0);
  }
  set(inputs.places, places);
  set(inputs.gains, gains);
}

}  // namespace

StepShape::StepShape(const Batch& batch, int context, int visible_step)
    : tokens(static_cast<int>(batch.tokens.size())), outputs(batch.outputs()) {
  for (const Run& run : batch.runs) {
    const int steps = (run.position + run.count + visible_step - 1) / visible_step;
    sequences.push_back({run.slot, run.count, std::min(steps * visible_step, context)});
  }
}

StepInputs::StepInputs(ggml_context& context, const StepShape& shape, const Hyperparameters& model,
                       const BlockSpec& block)
    : tokens(input(context, GGML_TYPE_I32, shape.tokens)),
      hidden(input(context, GGML_TYPE_F32, model.hop_width(), shape.tokens)),
      positions(input(context, GGML_TYPE_I32, shape.tokens)),
      ring_rows(input(context, GGML_TYPE_I32,
                      shape.tokens + recurrent_lead * std::ssize(shape.sequences))),
      output_rows(input(context, GGML_TYPE_I32, shape.outputs)),
      own_tokens{model.own_tokens, input(context, GGML_TYPE_I32, shape.tokens),
                 input(context, GGML_TYPE_F32, 1, shape.tokens), 0},
      own_experts(expert_inputs(context, model, -1)),
      own_experts_or_first(expert_inputs(context, model, 0)) {
  const Workload& workload = block.workload;
  for (const CacheShape& layer :
       std::span(model.caches).subspan(block.layers.begin, block.layers.size())) {
    if (layer.pool_size > 0) {
      if (!pools.contains(layer.pool_size))
        pools[layer.pool_size] = pool_inputs(context, shape, layer, workload);
    } else if (layer.key_width > 0 && !caches.contains(layer.window)) {
      caches[layer.window] = cache_inputs(context, shape, layer.tokens_kept(workload));
    }
  }
}

void StepInputs::fill(const Batch& batch, std::span<const float> hidden_rows) const {
  std::vector<std::int32_t> position_of;
  std::vector<std::int32_t> ring_row_of;
  std::vector<std::int32_t> wanted;
  for (const Run& run : batch.runs) {
    for (int i = -recurrent_lead; i < run.count; ++i)
      ring_row_of.push_back(RecurrentState::row_of(run.position + i));
    for (int i = 0; i < run.count; ++i) {
      if (i >= run.count - run.outputs) wanted.push_back(static_cast<int>(position_of.size()));
      position_of.push_back(run.position + i);
    }
  }
  set(tokens, batch.tokens);
  set(hidden, hidden_rows);
  set(positions, position_of);
  set(ring_rows, ring_row_of);
  set(output_rows, wanted);
  if (own_tokens.places->buffer != nullptr) fill_own(own_tokens, batch.tokens);
  for (const OwnInputs* own : {&own_experts, &own_experts_or_first}) {
    if (own->places->buffer == nullptr) continue;
    std::vector<std::int32_t> experts(own->places->ne[1]);
    std::iota(experts.begin(), experts.end(), 0);
    fill_own(*own, experts);
  }
  for (const auto& [window, cache] : caches) fill_cache(cache, window, batch);
  for (const auto& [size, each] : pools) fill_pools(each, batch);
}

}  // namespace baton
