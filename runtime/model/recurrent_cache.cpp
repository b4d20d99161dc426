#include "runtime/model/recurrent_cache.hpp"

#include <algorithm>

#include "runtime/model/kv_cache.hpp"

namespace baton {
namespace {

// A layer's span travels in one frame. This is some ten times any real model's.
constexpr Bytes most_bytes_a_stream = 200 * megabyte;

}  // namespace

std::span<const RecurrentState> RecurrentCache::layer(int number, const DeltaRule& rule,
                                                      const Backend& backend) {
  ggml_gallocr_ptr& scratch = scratch_[&backend];
  if (!scratch) scratch.reset(ggml_gallocr_new(backend.plain_memory()));
  Layer& layer = layers_[number];
  layer.recurrence = {rule, &backend, scratch.get()};
  if (layer.context) return layer.slots;

  if (model_.caches[number].bytes(workload_) > most_bytes_a_stream * workload_.streams) {
    throw InputError("cannot run this model: layer {}'s state is beyond the limit of {} a stream",
                     number, format_bytes(most_bytes_a_stream));
  }
  layer.context = new_tensor_context(std::size_t{RecurrentState::tensors} * workload_.streams);
  for (int slot = 0; slot < workload_.streams; ++slot)
    layer.slots.emplace_back(*layer.context, layer.recurrence);
  if (layer.slots.front().bytes() * workload_.streams != model_.caches[number].bytes(workload_)) {
    throw InputError("cannot run this model: layer {}'s state is not as its settings describe",
                     number);
  }
  return layer.slots;
}

void RecurrentCache::allocate() {
  for (auto& [number, layer] : layers_) {
    if (layer.buffer) continue;
    const Backend& backend = *layer.recurrence.backend;
    layer.buffer = allocate_tensors(*layer.context, backend.plain_memory());
    if (backend.device().is_cpu()) prefer_huge_pages(layer.buffer.get());
    ggml_backend_buffer_clear(layer.buffer.get(), 0);
  }
}

void RecurrentCache::begin_step(const Batch& batch) {
  for (auto& [number, layer] : layers_) {
    for (const Run& run : batch.runs) layer.slots[run.slot].begin_run(run.position, run.count);
  }
}

RecurrentState& RecurrentCache::holder_of(const CacheSpan& span) {
  check_span(span, workload_);
  return layers_.at(span.layer).slots[span.slot];
}

std::vector<std::byte> RecurrentCache::save(const CacheSpan& span) {
  return holder_of(span).save(span.begin, span.end);
}

void RecurrentCache::restore(const CacheSpan& span, std::span<const std::byte> bytes) {
  holder_of(span).restore(span.begin, span.end, bytes);
}

void RecurrentCache::copy_prefix(const PrefixCopy& copy) {
  for (const auto& [number, layer] : layers_) {
    holder_of({copy.to, number, 0, copy.count})
        .copy_prefix(holder_of({copy.from, number, 0, copy.count}), copy.count);
  }
}

std::optional<std::vector<int>> RecurrentCache::checkpoints(int slot) const {
  if (layers_.empty()) return std::nullopt;
  std::vector<int> positions;
  if (slot < 0 || slot >= workload_.streams) return positions;
  int first = 1;
  int last = workload_.context;
  for (const auto& [number, layer] : layers_) {
    first = std::max(first, layer.slots[slot].first());
    last = std::min(last, layer.slots[slot].last());
  }
  for (int position = first; position <= last; ++position) positions.push_back(position);
  return positions;
}

Bytes RecurrentCache::bytes() const {
  Bytes total = 0;
  for (const auto& [number, layer] : layers_)
    total += layer.slots.front().bytes() * layer.slots.size();
  return total;
}

Bytes RecurrentCache::bytes_per_token() const {
  Bytes total = 0;
  for (const auto& [number, layer] : layers_) total += layer.slots.front().bytes_per_token();
  return total;
}

}  // namespace baton
