#pragma once

#include <map>

#include "probe/backend.hpp"
#include "runtime/model/hyperparameters.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// The keys and values of a stage's layers. Each stream has a slot of `context` rows, and position p
// of slot s is row s * context + p. So a sequence is contiguous in each head, and needs no map.
class KvCache {
 public:
  struct Layer {
    ggml_tensor* keys;    // head length x rows x heads
    ggml_tensor* values;  // likewise; of length 0 beside a latent
  };

  KvCache(const Hyperparameters& model, const Workload& workload)
      : model_(model), workload_(workload) {}

  // Declares the layer's cache, on its first use. Throws InputError if the cache type does not
  // suit the model.
  const Layer& layer(int number, const Backend& backend);

  // Takes all the memory now, so that a shortage shows at the start and not mid-answer.
  void allocate();

  // The span's keys and then its values, each head by head, in the cache's type. Nothing in that
  // depends on the slot, the device or the workload's limits. These three throw Error, and change
  // nothing, for a span outside this cache or bytes of another size.
  std::vector<std::byte> save(const CacheSpan& span) const;
  void restore(const CacheSpan& span, std::span<const std::byte> bytes);
  void copy_prefix(const PrefixCopy& copy);

  Bytes bytes() const;
  Bytes bytes_per_token() const;

 private:
  struct Pool {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
  };

  const Layer& holder_of(const CacheSpan& span) const;

  const Hyperparameters& model_;
  Workload workload_;
  std::map<const Backend*, Pool> pools_;
  std::map<int, Layer> layers_;
};

}  // namespace baton
