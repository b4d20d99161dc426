#include <ggml-cpp.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <unordered_set>

#include "base/file.hpp"
#include "planner/ggml_log.hpp"
#include "planner/tensor_index.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t max_shards = 99'999;  // a shard's name has five digits

template <typename Stored, typename Wide>
Metadata::Value read_numbers(const gguf_context* header, std::int64_t key) {
  if (gguf_get_kv_type(header, key) != GGUF_TYPE_ARRAY) {
    return static_cast<Wide>(*static_cast<const Stored*>(gguf_get_val_data(header, key)));
  }
  const auto* first = static_cast<const Stored*>(gguf_get_arr_data(header, key));
  return std::vector<Wide>(first, first + gguf_get_arr_n(header, key));
}

Metadata::Value read_strings(const gguf_context* header, std::int64_t key) {
  std::vector<std::string> strings(gguf_get_arr_n(header, key));
  for (std::size_t i = 0; i < strings.size(); ++i) strings[i] = gguf_get_arr_str(header, key, i);
  return strings;
}

Metadata::Value read_value(const gguf_context* header, std::int64_t key) {
  gguf_type type = gguf_get_kv_type(header, key);
  if (type == GGUF_TYPE_BOOL) return gguf_get_val_bool(header, key);
  if (type == GGUF_TYPE_STRING) return std::string(gguf_get_val_str(header, key));
  if (type == GGUF_TYPE_ARRAY) type = gguf_get_arr_type(header, key);
  switch (type) {
    case GGUF_TYPE_BOOL:
    case GGUF_TYPE_UINT8:
      return read_numbers<std::uint8_t, std::int64_t>(header, key);
    case GGUF_TYPE_INT8:
      return read_numbers<std::int8_t, std::int64_t>(header, key);
    case GGUF_TYPE_UINT16:
      return read_numbers<std::uint16_t, std::int64_t>(header, key);
    case GGUF_TYPE_INT16:
      return read_numbers<std::int16_t, std::int64_t>(header, key);
    case GGUF_TYPE_UINT32:
      return read_numbers<std::uint32_t, std::int64_t>(header, key);
    case GGUF_TYPE_INT32:
      return read_numbers<std::int32_t, std::int64_t>(header, key);
    case GGUF_TYPE_UINT64:
    case GGUF_TYPE_INT64:
      return read_numbers<std::int64_t, std::int64_t>(header, key);
    case GGUF_TYPE_FLOAT32:
      return read_numbers<float, double>(header, key);
    case GGUF_TYPE_FLOAT64:
      return read_numbers<double, double>(header, key);
    default:
      return read_strings(header, key);
  }
}

TensorInfo read_tensor(const gguf_context* header, std::int64_t id) {
  const std::int64_t* dims = gguf_get_tensor_ne(header, id);
  TensorInfo tensor{.name = gguf_get_tensor_name(header, id),
                    .dims = {dims, dims + GGML_MAX_DIMS},
                    .type = {gguf_get_tensor_type(header, id)},
                    .offset = gguf_get_data_offset(header) + gguf_get_tensor_offset(header, id)};
  while (tensor.dims.size() > 1 && tensor.dims.back() == 1) tensor.dims.pop_back();
  return tensor;
}

// ggml aborts on this one fault in a header. It reports the others, so they only end the walk.
bool alignment_is_array(const InputFile& file) {
  std::ifstream in(file.path(), std::ios::binary);
  const auto next = [&]<typename Number>(Number value) {
    in.read(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  };
  const auto skip = [&](Bytes bytes) {
    if (bytes > file.size()) return in.setstate(std::ios::failbit);
    in.ignore(static_cast<std::streamsize>(bytes));
  };
  constexpr std::array<Bytes, GGUF_TYPE_COUNT> sizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  constexpr std::string_view wanted = GGUF_KEY_GENERAL_ALIGNMENT;
  if (next(std::array<char, 4>{}) != std::array{'G', 'G', 'U', 'F'}) return false;
  skip(12);  // the version and the count of tensors
  for (auto keys = next(std::uint64_t{}); keys > 0 && in; --keys) {
    const auto length = next(std::uint64_t{});
    std::array<char, wanted.size()> key{};
    length == key.size() ? void(key = next(key)) : skip(length);
    auto type = next(std::uint32_t{});
    std::uint64_t count = 1;
    if (type == GGUF_TYPE_ARRAY) {
      if (std::ranges::equal(key, wanted)) return true;
      type = next(type);
      count = next(count);
    }
    if (type >= sizes.size() || count > file.size()) return false;
    skip(count * sizes.at(type));
    for (; type == GGUF_TYPE_STRING && count > 0 && in; --count) skip(next(std::uint64_t{}));
  }
  return false;
}

TensorIndex read_one_file(const fs::path& path) {
  const InputFile file(path);
  if (alignment_is_array(file)) {
    throw InputError("{} is damaged: its general.alignment is a list", path.string());
  }
  silence_ggml();
  take_ggml_error();
  const gguf_context_ptr header(gguf_init_from_file(path.c_str(), {.no_alloc = true}));
  if (!header) {
    throw InputError("{} is truncated, damaged or not a GGUF file: {}", path.string(),
                     take_ggml_error());
  }

  TensorIndex index{.files = {path}};
  for (std::int64_t key = 0; key < gguf_get_n_kv(header.get()); ++key) {
    index.metadata.values.emplace(gguf_get_key(header.get(), key), read_value(header.get(), key));
  }
  for (std::int64_t id = 0; id < gguf_get_n_tensors(header.get()); ++id) {
    const TensorInfo& tensor = index.tensors.emplace_back(read_tensor(header.get(), id));
    if (tensor.bytes() > file.size() || tensor.offset > file.size() - tensor.bytes()) {
      throw InputError("{} is truncated: it has {} bytes, but tensor '{}' ends at byte {}",
                       path.string(), file.size(), tensor.name, tensor.offset + tensor.bytes());
    }
  }
  return index;
}

// Counted from 0, as the metadata does.
struct ShardNumber {
  std::int64_t number = 0;
  std::int64_t count = 1;

  std::string suffix() const { return fmt::format("-{:05}-of-{:05}.gguf", number + 1, count); }
  bool operator==(const ShardNumber&) const = default;
};

ShardNumber shard_number(const TensorIndex& file) {
  const ShardNumber shard{file.metadata.get_or<std::int64_t>("split.no", 0),
                          file.metadata.get_or<std::int64_t>("split.count", 1)};
  if (shard.count == 0 || shard.count == 1) return {};  // merging shards leaves a count of 0
  if (shard.number < 0 || shard.number >= shard.count || shard.count > max_shards) {
    throw InputError("{} is damaged: it has split.no {} and split.count {}",
                     file.files.front().string(), shard.number, shard.count);
  }
  return shard;
}

TensorIndex read_shard(const std::string& stem, ShardNumber wanted) {
  const std::string path = stem + wanted.suffix();
  TensorIndex shard = read_one_file(path);
  if (const ShardNumber found = shard_number(shard); found != wanted) {
    throw InputError("{} is misnamed: it holds part {} of {}", path, found.number + 1, found.count);
  }
  return shard;
}

TensorIndex read_shards(const std::string& stem, std::int64_t count) {
  TensorIndex whole;
  std::unordered_set<std::string> names;
  for (std::int64_t number = 0; number < count; ++number) {
    TensorIndex shard = read_shard(stem, {number, count});
    if (number == 0) whole.metadata = std::move(shard.metadata);
    whole.files.push_back(shard.files.front());
    for (TensorInfo& tensor : shard.tensors) {
      if (!names.insert(tensor.name).second) {
        throw InputError("{} repeats tensor '{}' of an earlier part", whole.files.back().string(),
                         tensor.name);
      }
      tensor.file = number;
      whole.tensors.push_back(std::move(tensor));
    }
  }
  const auto found = std::ssize(whole.tensors);
  const auto expected = whole.metadata.get_or<std::int64_t>("split.tensors.count", found);
  if (found != expected) {
    throw InputError("the parts of {} hold {} tensors and should hold {}: are they of one model?",
                     whole.files.front().string(), found, expected);
  }
  return whole;
}

}  // namespace

TensorIndex read_gguf_index(const fs::path& path) {
  TensorIndex index = read_one_file(path);
  const ShardNumber shard = shard_number(index);
  if (shard.count == 1) return index;

  const std::string name = path.string();
  const std::string suffix = shard.suffix();
  if (!name.ends_with(suffix)) {
    throw InputError("{} is part {} of {}; to find the others, its name must end in '{}'", name,
                     shard.number + 1, shard.count, suffix);
  }
  return read_shards(name.substr(0, name.size() - suffix.size()), shard.count);
}

}  // namespace baton
