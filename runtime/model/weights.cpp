#include "runtime/model/weights.hpp"

#include <fmt/ranges.h>

#include "planner/requantise.hpp"
#include "runtime/model/weight_reader.hpp"

namespace baton {
namespace {

// Going by the name gives a tied table one group, whether the embedding or the head asks for it.
std::string part_of(const std::string& name) {
  constexpr std::string_view layer_prefix = "blk.";
  if (!name.starts_with(layer_prefix)) return name;
  return name.substr(0, name.find('.', layer_prefix.size()));
}

bool converts_to_float(ggml_type type) {
  return type == GGML_TYPE_F32 || ggml_get_type_traits(type)->to_float != nullptr;
}

void check_tensor(const TensorInfo& info, std::int64_t columns, std::int64_t rows) {
  if (info.dim(0) != columns || info.dim(1) != rows || info.elements() != columns * rows ||
      info.elements() == 0) {
    throw InputError("the model's tensor '{}' is {}, but its settings call for {} x {}", info.name,
                     fmt::join(info.dims, " x "), columns, rows);
  }
  if (!converts_to_float(static_cast<ggml_type>(info.type.id))) {
    throw InputError("the model's tensor '{}' is {}, which is not a type for weights", info.name,
                     info.type.name());
  }
}

}  // namespace

ggml_tensor* Weights::get(const std::string& name, std::int64_t columns, std::int64_t rows,
                          WeightUse use, const Backend& backend) {
  Held& held =
      groups_[{part_of(name), backend.device().name, rung_ ? std::string(rung_->name()) : ""}];
  const auto& declared = held.group->weights();
  if (const auto known = declared.find(name); known != declared.end()) return known->second.tensor;
  BATON_ASSERT(!held.filled && !loaded_);
  const TensorInfo* info = find(name);
  if (info == nullptr) throw InputError("the model has no tensor '{}'", name);
  check_tensor(*info, columns, rows);

  const TensorType kept = rung_ ? requantised_type(*info, *rung_) : info->type;
  const auto type = use == WeightUse::vector ? GGML_TYPE_F32 : static_cast<ggml_type>(kept.id);
  seen_.insert(name);
  return held.group->declare(*info, type, use, backend);
}

void Weights::check_all_seen() const {
  for (const TensorInfo& tensor : store_->source->index().tensors) {
    if (seen_.contains(tensor.name)) continue;
    throw InputError("cannot run this model: baton does not know what its tensor '{}' is for",
                     tensor.name);
  }
}

void Weights::share() {
  for (auto& [key, held] : groups_) {
    if (auto group = store_->filled[key].lock()) held = {std::move(group), true};
  }
}

void Weights::load(int threads, const std::stop_token& stop, const Progress& progress) {
  share();  // another stage may have loaded since this one was declared
  std::vector<Weight> missing;
  for (auto& [key, held] : groups_) {
    if (held.filled) continue;
    held.group->allocate();
    for (const auto& [name, weight] : held.group->weights()) missing.push_back(weight);
  }
  read_weights(*store_->source, std::move(missing), threads, stop, progress);
  for (auto& [key, held] : groups_) {
    held.filled = true;
    store_->filled[key] = held.group;
  }
  loaded_ = true;
}

Bytes Weights::bytes() const {
  Bytes total = 0;
  for (const auto& [key, held] : groups_) {
    for (const auto& [name, weight] : held.group->weights()) total += ggml_nbytes(weight.tensor);
  }
  return total;
}

}  // namespace baton
