#pragma once

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "base/progress.hpp"
#include "runtime/model/weight_group.hpp"

namespace baton {

struct WeightShape {
  std::int64_t columns = 0;
  std::int64_t rows = 1;
  std::int64_t stacked = 1;  // matrices, as of experts
};

// The weights of one stage. Building the stage's graph once declares them, by asking for each;
// load() then reads those of them that no other stage of the store holds.
class Weights {
 public:
  explicit Weights(std::shared_ptr<WeightStore> store) : store_(std::move(store)) {}

  const TensorInfo* find(std::string_view name) const { return store_->source->find(name); }

  // Null unless `share`, which is the store's, has only a part of the tensor.
  const Cut* cut_of(std::string_view name, const Share& share) const {
    const auto cut = store_->cuts.find(name);
    return cut != store_->cuts.end() && share.divides(cut->second.units) ? &cut->second : nullptr;
  }

  // Throws InputError if the tensor is missing, has another shape or a type ggml cannot compute on.
  ggml_tensor* get(const std::string& name, WeightShape shape, WeightUse use,
                   const Backend& backend);

  // Likewise, for a table of I32 choices. load() throws InputError unless those in each row differ
  // and are below `options`.
  ggml_tensor* choices(const std::string& name, WeightShape shape, std::int64_t options,
                       const Backend& backend);

  // Likewise, for a tensor that the caller reads by itself.
  const TensorInfo& check(const std::string& name, WeightShape shape);

  // Accounts for a tensor that has no bearing on the result.
  void dismiss(const std::string& name) {
    if (!loaded_) seen_.insert(name);
  }

  // Throws InputError naming a tensor that nothing asked for. For a graph of the whole model,
  // whose blocks after the first `layers` are not run.
  void check_all_seen(int layers) const;

  // Swaps each declared group for the store's filled one, where there is one. Like load(), it
  // invalidates the tensors that get() has given.
  void share();

  // Throws Error if memory is short, a read fails or `stop` is requested. Nothing that it read is
  // then shared.
  void load(int threads, const std::stop_token& stop, const Progress& progress);

  Bytes bytes() const;

 private:
  struct Held {
    std::shared_ptr<WeightGroup> group = std::make_shared<WeightGroup>();
    bool filled = false;
  };

  std::shared_ptr<WeightStore> store_;
  std::map<WeightGroupKey, Held> groups_;
  std::set<std::string> seen_;
  std::map<std::string, std::int64_t> options_;  // of each table of choices
  bool loaded_ = false;
};

}  // namespace baton
