#include "runtime/model/weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <future>

#include "planner/requantise.hpp"

namespace baton {
namespace {

constexpr Bytes upload_chunk_bytes = 16 * megabyte;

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
  if (const auto known = entries_.find({name, &backend}); known != entries_.end()) {
    return known->second.tensor;
  }
  BATON_ASSERT(!loaded_);
  const TensorInfo* info = source_.find(name);
  if (info == nullptr) throw InputError("the model has no tensor '{}'", name);
  check_tensor(*info, columns, rows);

  const TensorType kept = rung_ ? requantised_type(*info, *rung_) : info->type;
  const auto type = use == WeightUse::vector ? GGML_TYPE_F32 : static_cast<ggml_type>(kept.id);
  const ggml_context_ptr scratch = new_tensor_context(1);
  const ggml_tensor* shape = ggml_new_tensor_2d(scratch.get(), type, columns, rows);
  auto* memory = use == WeightUse::matrix ? backend.matrix_memory(*shape) : backend.plain_memory();

  Pool& pool = pools_[memory];
  if (!pool.context) pool.context = new_tensor_context(source_.index().tensors.size());
  pool.in_ram = backend.device().is_cpu();
  ggml_tensor* tensor = ggml_set_name(ggml_dup_tensor(pool.context.get(), shape), name.c_str());
  entries_.emplace(std::pair(name, &backend),
                   Entry{info, tensor, memory != backend.plain_memory()});
  seen_.insert(name);
  return tensor;
}

void Weights::check_all_seen() const {
  for (const TensorInfo& tensor : source_.index().tensors) {
    if (seen_.contains(tensor.name)) continue;
    throw InputError("cannot run this model: baton does not know what its tensor '{}' is for",
                     tensor.name);
  }
}

// Whole rows of the tensor, in the type that it has in memory.
void Weights::read_rows(const Entry& entry, std::int64_t first, std::span<std::byte> into) const {
  const TensorInfo& info = *entry.info;
  const auto stored = static_cast<ggml_type>(info.type.id);
  const std::int64_t width = info.dim(0);
  const Bytes stored_row = ggml_row_size(stored, width);
  if (entry.tensor->type == stored) return source_.read(info, first * stored_row, into);

  const Bytes kept_row = entry.tensor->nb[1];
  const auto convert = [&](std::size_t begin, std::size_t end) {
    std::vector<std::byte> bytes(stored_row);
    std::vector<float> values(width);
    for (std::size_t row = begin; row < end; ++row) {
      const bool is_float = stored == GGML_TYPE_F32;
      source_.read(info, (first + row) * stored_row,
                   is_float ? std::as_writable_bytes(std::span(values)) : bytes);
      if (!is_float) ggml_get_type_traits(stored)->to_float(bytes.data(), values.data(), width);
      ggml_quantize_chunk(entry.tensor->type, values.data(), &into[row * kept_row], 0, 1, width,
                          nullptr);
    }
  };
  const std::size_t rows = into.size() / kept_row;
  const std::size_t parts = std::min<std::size_t>(threads_, rows);
  std::vector<std::future<void>> helpers;
  for (std::size_t part = 1; part < parts; ++part) {
    helpers.push_back(
        std::async(std::launch::async, convert, rows * part / parts, rows * (part + 1) / parts));
  }
  convert(0, rows / parts);
  for (auto& helper : helpers) helper.get();
}

void Weights::fill(const Entry& entry, std::vector<std::byte>& staging) const {
  ggml_tensor* tensor = entry.tensor;
  if (!entry.repacked && ggml_backend_buffer_is_host(tensor->buffer)) {
    staging = std::vector<std::byte>();
    return read_rows(entry, 0, {static_cast<std::byte*>(tensor->data), ggml_nbytes(tensor)});
  }
  const auto row_bytes = static_cast<std::int64_t>(tensor->nb[1]);
  const std::int64_t rows = tensor->ne[1];
  const std::int64_t chunk = entry.repacked ? rows : 1 + upload_chunk_bytes / row_bytes;
  for (std::int64_t first = 0; first < rows; first += chunk) {
    const std::size_t size = std::min(chunk, rows - first) * row_bytes;
    if (size > staging.size() || size <= staging.size() / 2) {
      staging = std::vector<std::byte>();  // so that the old and the new are never both held
      staging.resize(size);
    }
    read_rows(entry, first, std::span(staging).first(size));
    ggml_backend_tensor_set(tensor, staging.data(), first * row_bytes, size);
  }
}

void Weights::load(const std::stop_token& stop) {
  loaded_ = true;
  for (auto& [memory, pool] : pools_) {
    pool.buffer = allocate_tensors(*pool.context, memory);
    ggml_backend_buffer_set_usage(pool.buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    if (pool.in_ram) prefer_huge_pages(pool.buffer.get());
  }

  // A repacked tensor passes through a copy of itself. Taking the largest first puts that copy in
  // memory the others have yet to touch, so loading peaks no higher than running.
  std::vector<Entry> order;
  order.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) order.push_back(entry);
  std::ranges::sort(order, {}, [](const Entry& entry) {
    const auto staged = static_cast<std::int64_t>(entry.repacked ? ggml_nbytes(entry.tensor) : 0);
    return std::tuple(-staged, entry.info->file, entry.info->offset);
  });
  std::vector<std::byte> staging;
  for (const Entry& entry : order) {
    if (stop.stop_requested()) throw Error("loading was cancelled");
    fill(entry, staging);
  }
}

Bytes Weights::bytes() const {
  Bytes total = 0;
  for (const auto& [key, entry] : entries_) total += ggml_nbytes(entry.tensor);
  return total;
}

}  // namespace baton
