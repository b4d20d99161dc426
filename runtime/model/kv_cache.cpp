#include "runtime/model/kv_cache.hpp"

namespace baton {

const KvCache::Layer& KvCache::layer(int number, const Backend& backend) {
  if (const auto known = layers_.find(number); known != layers_.end()) return known->second;
  Pool& pool = pools_[&backend];
  if (!pool.context) pool.context = new_tensor_context(2 * model_.caches.size());

  const CacheShape& shape = model_.caches[number];
  const TensorType type = workload_.cache_type;
  const auto declare = [&](std::int64_t width) {
    const std::int64_t length = width / model_.kv_heads;
    if (length % type.block_elements() != 0) {
      throw InputError("kv_dtype {} needs heads that are a multiple of {} wide, and these are {}",
                       type.name(), type.block_elements(), length);
    }
    return ggml_new_tensor_3d(pool.context.get(), static_cast<ggml_type>(type.id), length,
                              shape.tokens_kept(workload_) * workload_.streams, model_.kv_heads);
  };
  return layers_[number] = {declare(shape.key_width), declare(shape.value_width)};
}

void KvCache::allocate() {
  for (auto& [backend, pool] : pools_) {
    pool.buffer = allocate_tensors(*pool.context, backend->plain_memory());
    if (backend->device().is_cpu()) prefer_huge_pages(pool.buffer.get());
    ggml_backend_buffer_clear(pool.buffer.get(), 0);  // masking does not hide a NaN
  }
}

void KvCache::copy_prefix(const PrefixCopy& copy) {
  std::vector<std::byte> rows;
  for (const auto& [number, held] : layers_) {
    for (ggml_tensor* all : {held.keys, held.values}) {
      rows.resize(copy.count * all->nb[1]);
      const std::size_t slot_bytes = workload_.context * all->nb[1];
      for (std::int64_t head = 0; head < all->ne[2]; ++head) {
        ggml_backend_tensor_get(all, rows.data(), head * all->nb[2] + copy.from * slot_bytes,
                                rows.size());
        ggml_backend_tensor_set(all, rows.data(), head * all->nb[2] + copy.to * slot_bytes,
                                rows.size());
      }
    }
  }
}

Bytes KvCache::bytes() const {
  Bytes total = 0;
  for (const auto& [number, held] : layers_) {
    total += ggml_nbytes(held.keys) + ggml_nbytes(held.values);
  }
  return total;
}

}  // namespace baton
