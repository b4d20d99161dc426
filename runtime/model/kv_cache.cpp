#include "runtime/model/kv_cache.hpp"

#include <algorithm>

namespace baton {
namespace {

constexpr int positions_copied_at_once = 256;  // bounds the memory that a prefix passes through

Bytes span_bytes(const KvCache::Layer& layer, int positions) {
  return positions *
         (layer.keys->nb[1] * layer.keys->ne[2] + layer.values->nb[1] * layer.values->ne[2]);
}

// Moves the span between a layer and packed bytes. `copy_2d` is ggml's get or set, which takes all
// the heads in one call.
template <typename Copy, typename Byte>
void move_span(Copy copy_2d, const KvCache::Layer& layer, const CacheSpan& span, int context,
               Byte* packed) {
  const std::size_t first_row = static_cast<std::size_t>(span.slot) * context + span.begin;
  for (ggml_tensor* all : {layer.keys, layer.values}) {
    const std::size_t head_bytes = (span.end - span.begin) * all->nb[1];
    copy_2d(all, packed, first_row * all->nb[1], head_bytes, all->ne[2], all->nb[2], head_bytes);
    packed += head_bytes * all->ne[2];
  }
}

}  // namespace

const KvCache::Layer& KvCache::layer(int number, const Backend& backend) {
  if (const auto known = layers_.find(number); known != layers_.end()) return known->second;
  Pool& pool = pools_[&backend];
  if (!pool.context) pool.context = new_tensor_context(2 * model_.caches.size());

  const CacheShape& shape = model_.caches[number];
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
                              shape.tokens_kept(workload_) * workload_.streams, heads.kv_heads);
  };
  return layers_[number] = {declare(shape.key_width, heads.key_length),
                            declare(shape.value_width, heads.value_length)};
}

void KvCache::allocate() {
  for (auto& [backend, pool] : pools_) {
    if (pool.buffer) continue;
    pool.buffer = allocate_tensors(*pool.context, backend->plain_memory());
    if (backend->device().is_cpu()) prefer_huge_pages(pool.buffer.get());
    ggml_backend_buffer_clear(pool.buffer.get(), 0);  // masking does not hide a NaN
  }
}

const KvCache::Layer& KvCache::holder_of(const CacheSpan& span) const {
  const auto held = layers_.find(span.layer);
  if (held == layers_.end()) throw Error("this block has no cache for layer {}", span.layer);
  if (span.slot < 0 || span.slot >= workload_.streams || span.begin < 0 || span.begin > span.end ||
      span.end > workload_.context) {
    throw Error("positions {}:{} of stream {} do not fit {} streams of context {}", span.begin,
                span.end, span.slot, workload_.streams, workload_.context);
  }
  return held->second;
}

std::vector<std::byte> KvCache::save(const CacheSpan& span) const {
  const Layer& held = holder_of(span);
  std::vector<std::byte> bytes(span_bytes(held, span.end - span.begin));
  move_span(ggml_backend_tensor_get_2d, held, span, workload_.context, bytes.data());
  return bytes;
}

void KvCache::restore(const CacheSpan& span, std::span<const std::byte> bytes) {
  const Layer& held = holder_of(span);
  const Bytes expected = span_bytes(held, span.end - span.begin);
  if (bytes.size() != expected) {
    throw Error("got {} bytes for positions {}:{} of layer {}, whose {} cache takes {}",
                bytes.size(), span.begin, span.end, span.layer, workload_.cache_type.name(),
                expected);
  }
  move_span(ggml_backend_tensor_set_2d, held, span, workload_.context, bytes.data());
}

void KvCache::copy_prefix(const PrefixCopy& copy) {
  for (const auto& [number, held] : layers_) {
    for (const int slot : {copy.from, copy.to}) holder_of({slot, number, 0, copy.count});
    for (int begin = 0; begin < copy.count; begin += positions_copied_at_once) {
      const int end = begin + std::min(positions_copied_at_once, copy.count - begin);
      restore({copy.to, number, begin, end}, save({copy.from, number, begin, end}));
    }
  }
}

Bytes KvCache::bytes_per_token() const {
  Bytes total = 0;
  for (const auto& [number, held] : layers_) total += span_bytes(held, 1);
  return total;
}

Bytes KvCache::bytes() const {
  Bytes total = 0;
  for (const auto& [number, held] : layers_) {
    total += ggml_nbytes(held.keys) + ggml_nbytes(held.values);
  }
  return total;
}

}  // namespace baton
