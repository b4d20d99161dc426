#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "probe/backend.hpp"
#include "runtime/model/tensor_source.hpp"

namespace baton {

enum class WeightUse {
  matrix,        // only ever multiplied, alone or as experts, so any kernels may pack it
  packed_table,  // looked up too, or multiplied head by head, so only baton's kernels may
  table,         // kept as the file has it
  vector,        // applied element by element, as F32
};

struct Weight {
  const TensorInfo* info;
  ggml_tensor* tensor;
  bool repacked;  // by ggml
};

// Weights on one device that are shared and freed together: a layer's, or one tensor from outside
// the layers. It does not depend on the Backend that declared it.
class WeightGroup {
 public:
  ggml_tensor* declare(const TensorInfo& info, ggml_type type, WeightUse use,
                       const Backend& backend);

  // Takes the memory that it lacks, without touching it. Throws Error if there is no room.
  void allocate();

  const std::map<std::string, Weight>& weights() const { return weights_; }

 private:
  struct Pool {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
    bool in_ram = false;
  };

  std::map<ggml_backend_buffer_type_t, Pool> pools_;
  std::map<std::string, Weight> weights_;
};

// Groups with equal keys hold the same bytes.
struct WeightGroupKey {
  std::string part;  // "blk.7", or the lone tensor's name
  std::string device;

  bool operator<(const WeightGroupKey& other) const {
    return std::tie(part, device) < std::tie(other.part, other.device);
  }
};

// One share of a model on one rung, and the groups of it that some block holds. A group is listed
// only once it is filled, and never changes after that, so any thread may compute on it or drop it.
// The list itself is for one thread at a time.
struct WeightStore {
  // With a rung, matrices are converted to it as they load.
  WeightStore(std::shared_ptr<const TensorSource> model, const Share& share,
              std::optional<TensorType> of_rung)
      : whole(std::move(model)),
        rung(of_rung),
        cuts(cuts_of(whole->index(), rung)),
        source(share.is_whole() ? whole : std::make_shared<TensorSource>(whole, cuts, share)) {}

  std::shared_ptr<const TensorSource> whole;
  std::optional<TensorType> rung;
  Cuts cuts;
  std::shared_ptr<const TensorSource> source;  // of the share
  std::map<WeightGroupKey, std::weak_ptr<WeightGroup>> filled;
};

}  // namespace baton
