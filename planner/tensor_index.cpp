#include "planner/tensor_index.hpp"

#include <ggml.h>

#include <array>
#include <functional>
#include <numeric>

#include "base/file.hpp"
#include "base/text.hpp"

namespace baton {

TensorType TensorType::parse(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
    const auto type = static_cast<ggml_type>(id);
    const bool retired = ggml_blck_size(type) == 0;
    if (!retired && lower_case(ggml_type_name(type)) == wanted) return {id};
  }
  throw InputError("'{:.40}' is not a ggml type such as F32, F16, Q8_0 or Q4_K", name);
}

std::string TensorType::name() const {
  std::string text = ggml_type_name(static_cast<ggml_type>(id));
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

std::int64_t TensorType::block_elements() const {
  return ggml_blck_size(static_cast<ggml_type>(id));
}

Bytes TensorType::block_bytes() const { return ggml_type_size(static_cast<ggml_type>(id)); }

std::int64_t TensorInfo::elements() const {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies{});
}

Bytes TensorInfo::bytes() const { return elements() / type.block_elements() * type.block_bytes(); }

TensorIndex read_index(const std::filesystem::path& path) {
  if (lower_case(path.extension().string()) == ".gguf") return read_gguf_index(path);
  std::array<char, 4> magic{};
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    const InputFile file(path);
    if (file.size() >= magic.size()) file.read(0, std::as_writable_bytes(std::span(magic)));
  }
  const bool is_gguf = std::string_view(magic.data(), magic.size()) == "GGUF";
  return is_gguf ? read_gguf_index(path) : read_manifest(path);
}

}  // namespace baton
