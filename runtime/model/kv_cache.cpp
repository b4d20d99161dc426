#include "runtime/model/kv_cache.hpp"

#include <algorithm>
#include <numeric>

namespace baton {
namespace {

constexpr int positions_copied_at_once = 256;  // bounds the memory that a prefix passes through

Bytes span_bytes(const KvCache::Layer& layer, int positions) {
  return positions *
         (layer.keys->nb[1] * layer.keys->ne[2] + layer.values->nb[1] * layer.values->ne[2]);
}

struct ByteRange {
  std::size_t offset = 0;
  std::size_t size = 0;
};

// Where the pools that end in the span lie.
ByteRange pools_in(const KvCache::Layer& layer, const CacheSpan& span, std::int64_t pool_size) {
  if (layer.pools == nullptr) return {};
  const std::size_t first = span.begin / pool_size;
  const std::size_t end = span.end / pool_size;
  return {span.slot * layer.pools->nb[2] + first * layer.pools->nb[1],
          (end - first) * layer.pools->nb[1]};
}

// Moves the span between a layer and packed bytes. `copy_2d` is ggml's get or set, which takes all
// the heads in one call. It needs another call each time that the span passes the end of a ring.
template <typename Copy, typename Byte>
void move_span(Copy copy_2d, const KvCache::Layer& layer, const CacheSpan& span, int rows_kept,
               Byte* packed) {
  for (ggml_tensor* all : {layer.keys, layer.values}) {
    const std::size_t row_bytes = all->nb[1];
    const std::size_t head_bytes = (span.end - span.begin) * row_bytes;
    for (int at = span.begin; at < span.end;) {
      const int count = std::min(span.end - at, rows_kept - at % rows_kept);
      const std::size_t row = static_cast<std::size_t>(span.slot) * rows_kept + at % rows_kept;
      copy_2d(all, packed + (at - span.begin) * row_bytes, row * row_bytes, count * row_bytes,
              all->ne[2], all->nb[2], head_bytes);
      at += count;
    }
    packed += head_bytes * all->ne[2];
  }
}

}  // namespace

void check_span(const CacheSpan& span, const Workload& workload) {
  if (span.slot < 0 || span.slot >= workload.streams || span.begin < 0 || span.begin > span.end ||
      span.end > workload.context) {
    throw Error("positions {}:{} of stream {} do not fit {} streams of context {}", span.begin,
                span.end, span.slot, workload.streams, workload.context);
  }
}

const KvCache::Layer& KvCache::layer(int number, const Backend& backend) {
  if (const auto known = layers_.find(number); known != layers_.end()) return known->second.tensors;
  const CacheShape& shape = model_.caches[number];
  if (shape.borrowed_from) return borrow(number, *shape.borrowed_from);
  Pool& pool = pools_[&backend];
  if (!pool.context) pool.context = new_tensor_context(3 * model_.caches.size());

  const auto rows_kept = static_cast<int>(shape.tokens_kept(workload_));
  const TensorType type = workload_.cache_type;
  const AttentionSettings& heads = model_.attention[number];
  const auto declare = [&](std::int64_t width, std::int64_t length) {
    if (width != length * heads.kv_heads) {
      throw InputError("cannot run this model: layer {}'s cache is not as its settings describe",
                       number);
    }
    if (length % type.block_elements() != 0) {
      throw InputError("kv_dtype {} needs heads that are a multiple of {} wide, and these are {}",
                       type.name(), type.block_elements(), length);
    }
    return ggml_new_tensor_3d(pool.context.get(), static_cast<ggml_type>(type.id), length,
                              std::int64_t{rows_kept} * workload_.streams, heads.kv_heads);
  };
  Held held{
      {declare(shape.key_width, heads.key_length), declare(shape.value_width, heads.value_length)},
      rows_kept};
  if (shape.window > 0) {
    const auto looks_back = static_cast<int>(std::max(shape.window, shape.pool_span));
    held.rings.assign(workload_.streams, {looks_back, rows_kept});
  }
  if (shape.pool_size > 0) {
    held.tensors.pools =
        ggml_new_tensor_3d(pool.context.get(), static_cast<ggml_type>(type.id), shape.pool_width,
                           shape.pools(workload_.context), workload_.streams);
  }
  return (layers_[number] = std::move(held)).tensors;
}

const KvCache::Layer& KvCache::borrow(int number, int owner) {
  const auto held = layers_.find(owner);
  if (held == layers_.end()) {
    throw InputError("layer {} reads the cache of layer {}, so no cut may part them", number,
                     owner);
  }
  const auto form = [&](int layer) {
    const AttentionSettings& heads = model_.attention[layer];
    return std::tuple(heads.kv_heads, heads.key_length, heads.value_length,
                      model_.caches[layer].window);
  };
  if (form(number) != form(owner)) {
    throw InputError(
        "cannot run this model: layer {} has other heads or another window than "
        "layer {}, whose cache it reads",
        number, owner);
  }
  borrowers_.insert(number);
  return held->second.tensors;
}

void KvCache::allocate() {
  for (auto& [backend, pool] : pools_) {
    if (pool.buffer) continue;
    pool.buffer = allocate_tensors(*pool.context, backend->plain_memory());
    if (backend->device().is_cpu()) prefer_huge_pages(pool.buffer.get());
    ggml_backend_buffer_clear(pool.buffer.get(), 0);  // masking does not hide a NaN
  }
}

void KvCache::note(const Batch& batch) {
  for (auto& [number, held] : layers_) {
    if (held.rings.empty()) continue;
    for (const Run& run : batch.runs) held.rings[run.slot].note_run(run.position, run.count);
  }
}

std::optional<std::vector<int>> KvCache::checkpoints(int slot) const {
  std::optional<std::vector<int>> common;
  for (const auto& [number, held] : layers_) {
    if (held.rings.empty()) continue;
    check({slot, number});
    const RingContents& ring = held.rings[slot];
    if (!common) {
      common.emplace(ring.end() - ring.first());
      std::iota(common->begin(), common->end(), ring.first() + 1);
    }
    std::erase_if(*common, [&](int position) { return !ring.may_start(position); });
  }
  return common;
}

void KvCache::check(const CacheSpan& span) const {
  if (!layers_.contains(span.layer) && !borrowers_.contains(span.layer))
    throw Error("this block has no cache for layer {}", span.layer);
  check_span(span, workload_);
}

std::vector<std::byte> KvCache::save(const CacheSpan& span) const {
  check(span);
  if (borrowers_.contains(span.layer)) return {};
  const Held& held = layers_.at(span.layer);
  CacheSpan kept = span;
  if (!held.rings.empty()) {
    const RingContents& ring = held.rings[span.slot];
    kept.begin = span.end > ring.end() ? span.end : std::clamp(ring.first(), span.begin, span.end);
  }
  const ByteRange pools = pools_in(held.tensors, span, model_.caches[span.layer].pool_size);
  std::vector<std::byte> bytes(span_bytes(held.tensors, kept.end - kept.begin) + pools.size);
  if (pools.size > 0)
    ggml_backend_tensor_get(held.tensors.pools, &bytes[bytes.size() - pools.size], pools.offset,
                            pools.size);
  move_span(ggml_backend_tensor_get_2d, held.tensors, kept, held.rows_kept, bytes.data());
  return bytes;
}

void KvCache::restore(const CacheSpan& span, std::span<const std::byte> bytes) {
  check(span);
  if (borrowers_.contains(span.layer)) {
    if (bytes.empty()) return;
    throw Error("got {} bytes for layer {}, which has no cache of its own", bytes.size(),
                span.layer);
  }
  Held& held = layers_.at(span.layer);
  const Bytes each = span_bytes(held.tensors, 1);
  const ByteRange pools = pools_in(held.tensors, span, model_.caches[span.layer].pool_size);
  const Bytes whole = span_bytes(held.tensors, span.end - span.begin) + pools.size;
  if (bytes.size() > whole || bytes.size() < pools.size ||
      (bytes.size() - pools.size) % each != 0 || (held.rings.empty() && bytes.size() < whole)) {
    throw Error("got {} bytes for positions {}:{} of layer {}, whose {} cache takes {}",
                bytes.size(), span.begin, span.end, span.layer, workload_.cache_type.name(), whole);
  }
  CacheSpan given = span;
  given.begin = span.end - static_cast<int>((bytes.size() - pools.size) / each);
  if (pools.size > 0)
    ggml_backend_tensor_set(held.tensors.pools, bytes.last(pools.size).data(), pools.offset,
                            pools.size);
  move_span(ggml_backend_tensor_set_2d, held.tensors, given, held.rows_kept, bytes.data());
  if (!held.rings.empty()) held.rings[span.slot].note_restored(span.begin, given.begin, span.end);
}

void KvCache::copy_prefix(const PrefixCopy& copy) {
  for (const auto& [number, held] : layers_) {
    for (const int slot : {copy.from, copy.to}) check({slot, number, 0, copy.count});
    if (copy.from == copy.to) continue;
    for (int begin = 0; begin < copy.count; begin += positions_copied_at_once) {
      const int end = begin + std::min(positions_copied_at_once, copy.count - begin);
      restore({copy.to, number, begin, end}, save({copy.from, number, begin, end}));
    }
  }
}

Bytes KvCache::bytes_per_token() const {
  Bytes total = 0;
  for (const auto& [number, held] : layers_) {
    total += span_bytes(held.tensors, 1);
    if (held.tensors.pools != nullptr)
      total += held.tensors.pools->nb[1] / model_.caches[number].pool_size;
  }
  return total;
}

Bytes KvCache::bytes() const {
  Bytes total = 0;
  for (const auto& [number, held] : layers_) {
    total += ggml_nbytes(held.tensors.keys) + ggml_nbytes(held.tensors.values);
    if (held.tensors.pools != nullptr) total += ggml_nbytes(held.tensors.pools);
  }
  return total;
}

}  // namespace baton
