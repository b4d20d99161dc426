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

// Where the pools that end in the span lie.
ByteRange pools_in(const KvCache::Layer& layer, const CacheSpan& span, std::int64_t pool_size) {
  if (layer.pools == nullptr) return {};
  const std::size_t first = span.begin / pool_size;
  const std::size_t end = span.end / pool_size;
  return {span.slot * layer.pools->nb[2] + first * layer.pools->nb[1],
          (end - first) * layer.pools->nb[1]};
}

}  // namespace

// Some positions and heads of a layer, and the packed bytes that they make.
class KvCache::Extent {
 public:
  Extent() = default;
  Extent(const Held& held, const CacheSpan& span, UnitRange units, ByteRange pools)
      : layer_(held.tensors), span_(span), rows_kept_(held.rows_kept), pools_(pools) {
    const std::int64_t each = layer_.keys->ne[2] / held.units;
    heads_ = {units.begin * each, units.end * each};
    head_bytes_ = (span.end - span.begin) * (layer_.keys->nb[1] + layer_.values->nb[1]);
  }

  Bytes size() const { return heads_.size() * head_bytes_ + pools_.size; }

  // `copy_2d` takes the arguments of ggml's get and set, with a place in the packed bytes for their
  // pointer. One call has all heads, up to where the span passes the end of a ring.
  void each_copy(const auto& copy_2d) const {
    if (size() == 0) return;
    if (pools_.size > 0)
      copy_2d(layer_.pools, size() - pools_.size, pools_.offset, pools_.size, 1, pools_.size,
              pools_.size);
    Bytes packed = 0;
    for (ggml_tensor* all : {layer_.keys, layer_.values}) {
      for (int at = span_.begin; at < span_.end && all->nb[1] > 0;) {
        const int count = std::min(span_.end - at, rows_kept_ - at % rows_kept_);
        const Bytes row = static_cast<Bytes>(span_.slot) * rows_kept_ + at % rows_kept_;
        copy_2d(all, packed, heads_.begin * all->nb[2] + row * all->nb[1], count * all->nb[1],
                heads_.size(), all->nb[2], head_bytes_);
        packed += count * all->nb[1];
        at += count;
      }
    }
  }

  Regions regions() const {
    std::map<Bytes, std::span<std::byte>> by_place;
    each_copy([&](ggml_tensor* tensor, Bytes packed, Bytes offset, Bytes bytes, Bytes copies,
                  Bytes stride, Bytes packed_stride) {
      for (Bytes i = 0; i < copies; ++i)
        by_place[packed + i * packed_stride] = {
            static_cast<std::byte*>(tensor->data) + offset + i * stride, bytes};
    });
    Regions all;
    for (const auto& [place, region] : by_place) all.push_back(region);
    return all;
  }

 private:
  Layer layer_{};
  CacheSpan span_;
  int rows_kept_ = 0;
  ByteRange pools_;
  UnitRange heads_;
  Bytes head_bytes_ = 0;
};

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
  held.units = model_.share.of(model_.cache_units[number]).size();
  if (shape.window > 0) {
    const auto looks_back = static_cast<int>(std::max(shape.window, shape.pool_span));
    held.rings.assign(workload_.streams * held.units, {looks_back, rows_kept});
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
    for (const Run& run : batch.runs) {
      for (RingContents& ring : held.rings_of(run.slot, {0, held.units}))
        ring.note_run(run.position, run.count);
    }
  }
}

std::optional<std::vector<int>> KvCache::checkpoints(int slot) const {
  std::optional<std::vector<int>> common;
  for (const auto& [number, held] : layers_) {
    if (held.rings.empty()) continue;
    check({slot, number});
    for (const RingContents& ring : held.rings_of(slot)) {
      if (!common) {
        common.emplace(ring.end() - ring.first());
        std::iota(common->begin(), common->end(), ring.first() + 1);
      }
      std::erase_if(*common, [&](int position) { return !ring.may_start(position); });
    }
  }
  return common;
}

void KvCache::check(const CacheSpan& span) const {
  if (!layers_.contains(span.layer) && !borrowers_.contains(span.layer))
    throw Error("this block has no cache for layer {}", span.layer);
  check_span(span, workload_);
}

KvCache::Extent KvCache::saved(const CacheSpan& span) const {
  check(span);
  if (borrowers_.contains(span.layer)) return {};
  const Held& held = layers_.at(span.layer);
  CacheSpan kept = span;
  for (const RingContents& ring : held.rings_of(span.slot))
    kept.begin = span.end > ring.end() ? span.end : std::clamp(ring.first(), kept.begin, span.end);
  return {held,
          kept,
          {0, held.units},
          pools_in(held.tensors, span, model_.caches[span.layer].pool_size)};
}

KvCache::Extent KvCache::restored(const CacheSpan& span, Bytes size) {
  check(span);
  if (borrowers_.contains(span.layer)) {
    if (size == 0) return {};
    throw Error("got {} bytes for layer {}, which has no cache of its own", size, span.layer);
  }
  Held& held = layers_.at(span.layer);
  const UnitRange units = span.units.value_or(UnitRange{0, held.units});
  if (units.size() == 0 || units.overlap({0, held.units}) != units)
    throw Error("this block lacks those heads of layer {}", span.layer);
  const Bytes each = span_bytes(held.tensors, 1) / held.units * units.size();
  const ByteRange pools = pools_in(held.tensors, span, model_.caches[span.layer].pool_size);
  const Bytes whole = each * (span.end - span.begin) + pools.size;
  if (size > whole || size < pools.size || (size - pools.size) % each != 0 ||
      (held.rings.empty() && size < whole)) {
    throw Error("got {} bytes for positions {}:{} of layer {}, whose {} cache takes {}", size,
                span.begin, span.end, span.layer, workload_.cache_type.name(), whole);
  }
  CacheSpan given = span;
  given.begin = span.end - static_cast<int>((size - pools.size) / each);
  for (RingContents& ring : held.rings_of(span.slot, units))
    ring.note_restored(span.begin, given.begin, span.end);
  return {held, given, units, pools};
}

std::vector<std::byte> KvCache::save(const CacheSpan& span) const {
  const Extent extent = saved(span);
  std::vector<std::byte> bytes(extent.size());
  extent.each_copy([&](ggml_tensor* tensor, Bytes packed, auto... where) {
    ggml_backend_tensor_get_2d(tensor, &bytes[packed], where...);
  });
  return bytes;
}

void KvCache::restore(const CacheSpan& span, std::span<const std::byte> bytes) {
  restored(span, bytes.size()).each_copy([&](ggml_tensor* tensor, Bytes packed, auto... where) {
    ggml_backend_tensor_set_2d(tensor, &bytes[packed], where...);
  });
}

Regions KvCache::in_place(const CacheSpan& span) const { return saved(span).regions(); }

Regions KvCache::room_for(const CacheSpan& span, Bytes size) {
  return restored(span, size).regions();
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
