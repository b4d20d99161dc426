#include "runtime/import/safetensors.hpp"

#include <fmt/ranges.h>
#include <ggml.h>

#include "base/error.hpp"
#include "runtime/import/json.hpp"

namespace baton {
namespace {

constexpr Bytes max_header = 100 * megabyte;  // the format's own limit

Bytes element_bytes(const StoredTensor& tensor) { return tensor.dtype == "F32" ? 4 : 2; }

std::string read_header(const InputFile& file) {
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::string_view(reinterpret_cast<const char*>(&length), sizeof length) == "version ") {
    throw InputError("{} is a Git LFS pointer; run 'git lfs pull'", file.path().string());
  }
  if (length > max_header) throw InputError("{} is not a safetensors file", file.path().string());
  std::string header(length, '\0');
  file.read(sizeof length, std::as_writable_bytes(std::span(header)));
  return header;
}

void add_file(const std::filesystem::path& path, StoredTensors& tensors) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string header = read_header(*file);
  const Bytes data = sizeof(std::uint64_t) + header.size();
  for (const auto& [name, entry] : Json::parse(header, path.string()).members()) {
    if (name == "__metadata__") continue;
    const auto offsets = entry["data_offsets"].items();
    if (offsets.size() != 2) entry["data_offsets"].refuse("must hold two numbers");
    const auto begin = offsets[0].as<std::int64_t>();
    const auto end = offsets[1].as<std::int64_t>();
    if (begin < 0 || end < begin) entry["data_offsets"].refuse("is not a range");
    if (data + end > file->size()) {
      throw InputError("{} is truncated: it has {} bytes, and tensor {} ends at {}", path.string(),
                       file->size(), name, data + end);
    }
    StoredTensor tensor{name,         entry["dtype"].as<std::string>(), {}, file,
                        data + begin, static_cast<Bytes>(end - begin)};
    for (const Json& dim : entry["shape"].items()) tensor.shape.push_back(dim.as<std::int64_t>());
    if (!tensors.emplace(name, std::move(tensor)).second) entry.refuse("is in another shard too");
  }
}

}  // namespace

void StoredTensor::expect(const std::vector<std::int64_t>& wanted_shape) const {
  const std::string where = fmt::format("{}: tensor {}", file->path().string(), name);
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16") {
    throw InputError("{} is {}; only F32, F16 and BF16 can be imported", where, dtype);
  }
  if (shape != wanted_shape) {
    throw InputError("{} has shape {}, but config.json implies {}", where, shape, wanted_shape);
  }
  auto needed = static_cast<double>(element_bytes(*this));  // exact at any size a file can have
  for (const std::int64_t dim : shape) needed *= static_cast<double>(dim);
  if (needed != static_cast<double>(bytes)) {
    throw InputError("{} has {} bytes, but its shape needs {:.0f}", where, bytes, needed);
  }
}

void StoredTensor::read(std::int64_t first, std::span<float> into) const {
  const Bytes from = offset + first * element_bytes(*this);
  if (dtype == "F32") return file->read(from, std::as_writable_bytes(into));
  std::vector<std::uint16_t> halves(into.size());
  file->read(from, std::as_writable_bytes(std::span(halves)));
  ggml_get_type_traits(dtype == "F16" ? GGML_TYPE_F16 : GGML_TYPE_BF16)
      ->to_float(halves.data(), into.data(), std::ssize(into));
}

std::set<std::string> shard_names(const std::filesystem::path& index) {
  const Json map = Json::read(index)["weight_map"];
  if (!map) map.refuse("is missing");
  std::set<std::string> names;
  for (const auto& [tensor, file] : map.members()) {
    const auto name = file.as<std::string>();
    if (!name.ends_with(".safetensors") ||
        name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      file.refuse("must name a .safetensors file in the same folder");
    }
    names.insert(name);
  }
  return names;
}

StoredTensors read_safetensors(const std::filesystem::path& folder) {
  StoredTensors tensors;
  if (exists(folder / whole_weights_name)) {
    add_file(folder / whole_weights_name, tensors);
  } else if (exists(folder / weights_index_name)) {
    for (const auto& name : shard_names(folder / weights_index_name)) {
      add_file(folder / name, tensors);
    }
  } else {
    throw InputError("{} has neither {} nor {}; only safetensors checkpoints can be imported",
                     folder.string(), whole_weights_name, weights_index_name);
  }
  return tensors;
}

}  // namespace baton
