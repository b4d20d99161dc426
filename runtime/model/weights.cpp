#include "runtime/model/weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"
#include "planner/blocks.hpp"
#include "planner/requantise.hpp"
#include "runtime/model/weight_reader.hpp"

namespace baton {
namespace {

// Going by the name gives a tied table one group, whether the embedding or the head asks for it.
// Experts have their own, as one block may hold them where another pages them.
std::string part_of(const std::string& name) {
  constexpr std::string_view layer_prefix = "blk.";
  if (!name.starts_with(layer_prefix) || is_of_routed_experts(name)) return name;
  return name.substr(0, name.find('.', layer_prefix.size()));
}

bool converts_to_float(ggml_type type) {
  return type == GGML_TYPE_F32 || ggml_get_type_traits(type)->to_float != nullptr;
}

void check_tensor(const TensorInfo& info, WeightShape shape, bool is_choices) {
  const auto [columns, rows, stacked] = shape;
  if (info.dim(0) != columns || info.dim(1) != rows || info.dim(2) != stacked ||
      info.elements() != columns * rows * stacked || info.elements() == 0) {
    throw InputError("the model's tensor '{}' is {}, but its settings call for {} x {}{}",
                     info.name, fmt::join(info.dims, " x "), columns, rows,
                     stacked > 1 ? fmt::format(" x {}", stacked) : "");
  }
  const auto type = static_cast<ggml_type>(info.type.id);
  if (is_choices ? type != GGML_TYPE_I32 : !converts_to_float(type)) {
    throw InputError("the model's tensor '{}' is {}, which is not a type for {}", info.name,
                     info.type.name(), is_choices ? "choices" : "weights");
  }
}

void check_choices(const Weight& table, std::int64_t options) {
  std::vector<std::int32_t> all(ggml_nelements(table.tensor));
  ggml_backend_tensor_get(table.tensor, all.data(), 0, ggml_nbytes(table.tensor));
  const auto each = static_cast<std::size_t>(table.tensor->ne[0]);
  for (std::size_t at = 0; at < all.size(); at += each) {
    const std::span row = std::span(all).subspan(at, each);
    std::ranges::sort(row);
    if (row.front() >= 0 && row.back() < options && std::ranges::adjacent_find(row) == row.end())
      continue;
    throw InputError("row {} of the model's tensor '{}' is not {} different numbers from 0 to {}",
                     at / each, table.info->name, each, options - 1);
  }
}

}  // namespace

const TensorInfo& Weights::check(const std::string& name, WeightShape shape) {
  const TensorInfo* info = find(name);
  if (info == nullptr) throw InputError("the model has no tensor '{}'", name);
  check_tensor(*info, shape, options_.contains(name));
  dismiss(name);
  return *info;
}

ggml_tensor* Weights::get(const std::string& name, WeightShape shape, WeightUse use,
                          const Backend& backend) {
  Held& held = groups_[{part_of(name), backend.device().name}];
  const auto& declared = held.group->weights();
  if (const auto known = declared.find(name); known != declared.end()) return known->second.tensor;
  BATON_ASSERT(!held.filled && !loaded_);
  const TensorInfo& info = check(name, shape);
  const TensorType kept = store_->rung ? requantised_type(info, *store_->rung) : info.type;
  const auto type = use == WeightUse::vector ? GGML_TYPE_F32 : static_cast<ggml_type>(kept.id);
  return held.group->declare(info, type, use, backend);
}

ggml_tensor* Weights::choices(const std::string& name, WeightShape shape, std::int64_t options,
                              const Backend& backend) {
  options_[name] = options;
  return get(name, shape, WeightUse::table, backend);
}

void Weights::check_all_seen(int layers) const {
  for (const TensorInfo& tensor : store_->source->index().tensors) {
    const std::vector<std::string_view> words = split(tensor.name, '.');
    const bool is_extra =
        words.size() > 2 && words[0] == "blk" && parse_number<int>(words[1]) >= layers;
    if (is_extra || seen_.contains(tensor.name)) continue;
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
  read_weights(*store_->source, missing, threads, stop, progress);
  for (const Weight& weight : missing) {
    if (const auto options = options_.find(weight.info->name); options != options_.end())
      check_choices(weight, options->second);
  }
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
