#pragma once

#include <map>
#include <set>

#include "probe/backend.hpp"
#include "runtime/model/hyperparameters.hpp"
#include "runtime/model/ring_contents.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// Throws Error unless the span is within the workload's streams and context.
void check_span(const CacheSpan& span, const Workload& workload);

// The keys and values of a stage's layers. Each stream has a slot of n = tokens_kept() rows, and
// position p of slot s is row s * n + p % n. So a windowed layer's slot is a ring, any other's is
// contiguous in each head, and neither needs a map.
class KvCache {
 public:
  struct Layer {
    ggml_tensor* keys;             // head length x rows x heads
    ggml_tensor* values;           // likewise; of length 0 beside a latent
    ggml_tensor* pools = nullptr;  // if it has any: pool_width x pools of the context x streams
  };

  KvCache(const Hyperparameters& model, const Workload& workload)
      : model_(model), workload_(workload) {}

  // Declares the layer's cache, on its first use; one that borrows gets its owner's. Throws
  // InputError if the cache type does not suit the model, or the owner is in another stage.
  const Layer& layer(int number, const Backend& backend);

  // Takes all the memory now, so that a shortage shows at the start and not mid-answer.
  void allocate();

  // For each batch that is computed.
  void note(const Batch& batch);

  // As BlockRunner's.
  std::optional<std::vector<int>> checkpoints(int slot) const;

  // The span's keys and values, head by head, in the cache's type. A windowed layer
  // leaves out the first positions if it has forgotten them, and one that borrows gives nothing.
  // After them come the pools that end in the span, which are never forgotten.
  // The bytes suit any slot, device and workload. These three throw Error, and change nothing, for
  // a span outside this cache or bytes of another size.
  std::vector<std::byte> save(const CacheSpan& span) const;
  void restore(const CacheSpan& span, std::span<const std::byte> bytes);
  void copy_prefix(const PrefixCopy& copy);

  // As BlockRunner's, for the same bytes.
  Regions in_place(const CacheSpan& span) const;
  Regions room_for(const CacheSpan& span, Bytes size);

  Bytes bytes() const;
  Bytes bytes_per_token() const;

 private:
  struct Pool {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
  };

  struct Held {
    Layer tensors;
    int rows_kept = 0;
    std::vector<RingContents> rings;  // by slot and unit, if the layer has a window
    std::int64_t units = 1;

    std::span<RingContents> rings_of(int slot, UnitRange some) {
      if (rings.empty()) return {};
      return std::span(rings).subspan(slot * units + some.begin, some.size());
    }
    std::span<const RingContents> rings_of(int slot) const {
      if (rings.empty()) return {};
      return std::span(rings).subspan(slot * units, units);
    }
  };
  class Extent;

  Extent saved(const CacheSpan& span) const;
  Extent restored(const CacheSpan& span, Bytes size);

  const Layer& borrow(int number, int owner);
  void check(const CacheSpan& span) const;

  const Hyperparameters& model_;
  Workload workload_;
  std::map<const Backend*, Pool> pools_;
  std::map<int, Held> layers_;
  std::set<int> borrowers_;
};

}  // namespace baton
