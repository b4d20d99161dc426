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
    ggml_tensor* values;  // likewise
  };

  KvCache(const Hyperparameters& model, const Workload& workload)
      : model_(model), workload_(workload) {}

  // Declares the layer's cache, on its first use. Throws InputError if the cache type does not
  // suit the model.
  const Layer& layer(int number, const Backend& backend);

  // Takes all the memory now, so that a shortage shows at the start and not mid-answer.
  void allocate();

  void copy_prefix(const PrefixCopy& copy);

  Bytes bytes() const;

 private:
  struct Pool {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
  };

  const Hyperparameters& model_;
  Workload workload_;
  std::map<const Backend*, Pool> pools_;
  std::map<int, Layer> layers_;
};

}  // namespace baton
