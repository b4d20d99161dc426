#include "runtime/import/gguf_writer.hpp"

#include <ggml.h>
#include <gguf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <thread>
#include <utility>

namespace baton {
namespace {

static_assert(std::endian::native == std::endian::little, "GGUF is little-endian");

// The header's bytes. ggml's own writer takes C strings, which cannot hold every token.
class Header {
 public:
  Header(const Metadata& metadata, std::span<const TensorInfo> tensors) {
    bytes_ = GGUF_MAGIC;
    put<std::uint32_t>(GGUF_VERSION);
    put<std::uint64_t>(tensors.size());
    put<std::uint64_t>(metadata.values.size());
    for (const auto& [key, value] : metadata.values) {
      put(key);
      std::visit([this](const auto& held) { put_value(held); }, value);
    }
    Bytes offset = 0;
    for (const TensorInfo& tensor : tensors) {
      put(tensor.name);
      put<std::uint32_t>(tensor.dims.size());
      for (const std::int64_t dim : tensor.dims) put(dim);
      put<std::int32_t>(tensor.type.id);
      put(offset);
      offset += GGML_PAD(tensor.bytes(), GGUF_DEFAULT_ALIGNMENT);
    }
    bytes_.resize(GGML_PAD(bytes_.size(), GGUF_DEFAULT_ALIGNMENT));
  }

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      put<std::uint64_t>(value.size());
      bytes_ += value;
    } else {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  template <typename Stored>
  void put_scalar(gguf_type type, const Stored& value) {
    put<std::int32_t>(type);
    put(value);
  }

  template <typename Stored, typename T>
  void put_array(gguf_type type, const std::vector<T>& values) {
    put<std::int32_t>(GGUF_TYPE_ARRAY);
    put_scalar<std::uint64_t>(type, values.size());
    for (const T& value : values) put<Stored>(value);
  }

  void put_value(bool value) { put_scalar<std::uint8_t>(GGUF_TYPE_BOOL, value); }
  void put_value(double value) { put_scalar<float>(GGUF_TYPE_FLOAT32, value); }
  void put_value(const std::string& value) { put_scalar(GGUF_TYPE_STRING, value); }
  void put_value(std::int64_t value) {
    if (!std::in_range<std::uint32_t>(value)) return put_scalar(GGUF_TYPE_INT64, value);
    put_scalar<std::uint32_t>(GGUF_TYPE_UINT32, value);
  }
  void put_value(const std::vector<std::int64_t>& values) {
    put_array<std::int32_t>(GGUF_TYPE_INT32, values);
  }
  void put_value(const std::vector<double>& values) { put_array<float>(GGUF_TYPE_FLOAT32, values); }
  void put_value(const std::vector<std::string>& values) {
    put_array<std::string>(GGUF_TYPE_STRING, values);
  }

  std::string bytes_;
};

void check_writable(const TensorInfo& tensor) {
  const bool lists_experts =
      tensor.type.id == GGML_TYPE_I32 && tensor.name.ends_with(".ffn_gate_tid2eid.weight");
  if (!lists_experts && !std::ranges::contains(writable_types(), tensor.type)) {
    throw InputError("cannot write tensor {} as {}", tensor.name, tensor.type.name());
  }
  if (tensor.name.size() >= GGML_MAX_NAME || tensor.dims.empty() ||
      tensor.dims.size() > GGML_MAX_DIMS || std::ranges::min(tensor.dims) < 1) {
    throw InputError("a GGUF cannot hold the name or shape of tensor {}", tensor.name);
  }
  if (tensor.dims[0] % tensor.type.block_elements() != 0) {
    throw InputError("tensor {} has rows of {}, which do not divide into {}'s blocks of {}",
                     tensor.name, tensor.dims[0], tensor.type.name(), tensor.type.block_elements());
  }
}

std::vector<std::byte> convert(std::span<const float> values, ggml_type type, std::int64_t width) {
  constexpr std::int64_t least_values_per_thread = 1 << 16;
  const std::int64_t rows = std::ssize(values) / width;
  std::vector<std::byte> converted(rows * ggml_row_size(type, width));
  if (type == GGML_TYPE_I32) {
    const std::vector<std::int32_t> whole(values.begin(), values.end());
    std::ranges::copy(std::as_bytes(std::span(whole)), converted.begin());
    return converted;
  }
  const std::vector<float> uniform(width, 1);
  const float* importance = ggml_quantize_requires_imatrix(type) ? uniform.data() : nullptr;
  const auto convert_rows = [&](std::int64_t begin, std::int64_t end) {
    ggml_quantize_chunk(type, values.data(), converted.data(), begin * width, end - begin, width,
                        importance);
  };

  static const std::int64_t cores = std::thread::hardware_concurrency();  // it reads a file
  const std::int64_t parts = std::max<std::int64_t>(
      1, std::min({cores, rows, std::ssize(values) / least_values_per_thread}));
  std::vector<std::jthread> threads;
  for (std::int64_t part = 1; part < parts; ++part) {
    threads.emplace_back(convert_rows, rows * part / parts, rows * (part + 1) / parts);
  }
  convert_rows(0, rows / parts);
  threads.clear();
  return converted;
}

}  // namespace

// ggml_quantize_chunk aborts on any other type, and ggml has no call that lists these.
std::vector<TensorType> writable_types() {
  return {{GGML_TYPE_F32},    {GGML_TYPE_F16},    {GGML_TYPE_BF16},    {GGML_TYPE_F8_E4M3},
          {GGML_TYPE_Q8_0},   {GGML_TYPE_Q5_1},   {GGML_TYPE_Q5_0},    {GGML_TYPE_Q4_1},
          {GGML_TYPE_Q4_0},   {GGML_TYPE_Q2_0},   {GGML_TYPE_Q1_0},    {GGML_TYPE_Q6_K},
          {GGML_TYPE_Q5_K},   {GGML_TYPE_Q4_K},   {GGML_TYPE_Q3_K},    {GGML_TYPE_Q2_K},
          {GGML_TYPE_IQ4_XS}, {GGML_TYPE_IQ4_NL}, {GGML_TYPE_IQ3_S},   {GGML_TYPE_IQ3_XXS},
          {GGML_TYPE_IQ2_S},  {GGML_TYPE_IQ2_XS}, {GGML_TYPE_IQ2_XXS}, {GGML_TYPE_IQ1_M},
          {GGML_TYPE_IQ1_S},  {GGML_TYPE_TQ2_0},  {GGML_TYPE_TQ1_0},   {GGML_TYPE_MXFP4},
          {GGML_TYPE_NVFP4}};
}

GgufWriter::GgufWriter(const std::filesystem::path& path, const Metadata& metadata,
                       std::vector<TensorInfo> tensors)
    : file_(path), tensors_(std::move(tensors)) {
  for (const TensorInfo& tensor : tensors_) check_writable(tensor);
  if (metadata.get_or<std::int64_t>(GGUF_KEY_GENERAL_ALIGNMENT, GGUF_DEFAULT_ALIGNMENT) !=
      GGUF_DEFAULT_ALIGNMENT) {
    throw InputError("{} must be {}", GGUF_KEY_GENERAL_ALIGNMENT, GGUF_DEFAULT_ALIGNMENT);
  }
  file_.write(Header(metadata, tensors_).bytes());
}

void GgufWriter::append_rows(std::span<const float> values) {
  if (values.empty()) return;
  BATON_ASSERT(current_ < tensors_.size());
  const TensorInfo& tensor = tensors_[current_];
  BATON_ASSERT(values.size() % tensor.dims[0] == 0);
  append_bytes(convert(values, static_cast<ggml_type>(tensor.type.id), tensor.dims[0]));
}

void GgufWriter::append_bytes(std::span<const std::byte> bytes) {
  BATON_ASSERT(current_ < tensors_.size());
  const TensorInfo& tensor = tensors_[current_];
  written_of_current_ += bytes.size();
  BATON_ASSERT(written_of_current_ <= tensor.bytes());
  file_.write(bytes);
  if (written_of_current_ < tensor.bytes()) return;

  constexpr std::array<std::byte, GGUF_DEFAULT_ALIGNMENT> zeros{};
  file_.write(std::span(zeros).first(GGML_PAD(tensor.bytes(), zeros.size()) - tensor.bytes()));
  ++current_;
  written_of_current_ = 0;
}

void GgufWriter::finish() {
  BATON_ASSERT(current_ == tensors_.size());
  file_.commit();
}

}  // namespace baton
