#include "runtime/weights/pieces.hpp"

#include <ggml.h>
#include <xxhash.h>

#include <array>
#include <set>

namespace baton {
namespace {

template <typename T>
void put(PayloadWriter& out, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    out.put(value);
  } else if constexpr (std::is_arithmetic_v<typename T::value_type>) {
    out.put_array<typename T::value_type>(value);
  } else {
    out.put(static_cast<std::uint32_t>(value.size()));
    for (const auto& entry : value) put(out, entry);
  }
}

template <typename T>
T get(PayloadReader& in) {
  if constexpr (std::same_as<T, bool>) {
    return in.get<std::uint8_t>() != 0;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return in.get<T>();
  } else if constexpr (std::is_arithmetic_v<typename T::value_type>) {
    const auto values = in.get_array<typename T::value_type>();
    return T(values.begin(), values.end());
  } else {
    T entries;
    for (auto left = in.get<std::uint32_t>(); left > 0; --left)
      entries.push_back(get<typename T::value_type>(in));
    return entries;
  }
}

template <typename... Kinds>
void get_into(PayloadReader& in, std::variant<Kinds...>& value) {
  constexpr std::array getters{
      +[](PayloadReader& from) { return std::variant<Kinds...>(get<Kinds>(from)); }...};
  const auto kind = in.get<std::uint8_t>();
  if (kind >= getters.size()) throw Error("a model's setting is of no known kind");
  value = getters[kind](in);
}

bool is_sound(const TensorInfo& tensor) {
  double elements = 1;
  for (const std::int64_t dim : tensor.dims) {
    if (dim < 0) return false;
    elements *= std::max(1.0, static_cast<double>(dim));
  }
  return tensor.dims.size() <= GGML_MAX_DIMS && elements <= max_checkpoint_bytes &&
         tensor.dim(0) % tensor.type.block_elements() == 0;
}

}  // namespace

void write(PayloadWriter& out, const ModelIndex& model) {
  for (const std::string* text : {&model.name, &model.fingerprint, &model.edition}) put(out, *text);
  out.put(model.cache_quota);
  out.put(static_cast<std::uint32_t>(model.index.metadata.values.size()));
  for (const auto& [key, value] : model.index.metadata.values) {
    put(out, key);
    out.put(static_cast<std::uint8_t>(value.index()));
    std::visit([&](const auto& held) { put(out, held); }, value);
  }
  out.put(static_cast<std::uint32_t>(model.index.tensors.size()));
  for (const TensorInfo& tensor : model.index.tensors) {
    put(out, tensor.name);
    put(out, tensor.dims);
    put(out, tensor.type.name());
  }
}

void read(PayloadReader& in, ModelIndex& model) {
  for (std::string* text : {&model.name, &model.fingerprint, &model.edition})
    *text = get<std::string>(in);
  if (model.fingerprint.size() != 16 ||
      model.fingerprint.find_first_not_of("0123456789abcdef") != std::string::npos)
    throw Error("a model's fingerprint is not 16 hex digits");  // it will name a file
  model.cache_quota = in.get<Bytes>();
  for (auto left = in.get<std::uint32_t>(); left > 0; --left)
    get_into(in, model.index.metadata.values[get<std::string>(in)]);
  std::set<std::string> names;
  Bytes total = 0;
  for (auto left = in.get<std::uint32_t>(); left > 0; --left) {
    const TensorInfo& tensor = model.index.tensors.emplace_back(
        TensorInfo{get<std::string>(in), get<std::vector<std::int64_t>>(in),
                   TensorType::parse(get<std::string>(in))});
    if (!is_sound(tensor) || !names.insert(tensor.name).second || names.size() > max_tensors)
      throw Error("a model's index has a bad or repeated tensor, or too many");
    total += tensor.bytes();
    if (total > max_checkpoint_bytes) throw Error("a model's index has too many bytes");
  }
}

void write(PayloadWriter& out, const WeightPiece& piece) {
  out.put(piece.hash);
  out.put_array<std::byte>(piece.bytes);
}

void read(PayloadReader& in, WeightPiece& piece) {
  piece.hash = in.get<std::uint64_t>();
  piece.bytes = in.get_array<std::byte>();
}

std::uint64_t piece_hash(std::span<const std::byte> bytes) {
  return std::max<std::uint64_t>(1, XXH3_64bits(bytes.data(), bytes.size()));
}

const TensorInfo& tensor_of(const TensorSource& source, const AskWeights& ask) {
  const TensorInfo* tensor = source.find(ask.tensor);
  if (tensor == nullptr || ask.offset >= tensor->bytes() || ask.offset % weight_piece_bytes != 0)
    throw Error("the model has no piece at byte {} of '{:.100}'", ask.offset, ask.tensor);
  return *tensor;
}

WeightPiece read_piece(const TensorSource& source, const AskWeights& ask) {
  const TensorInfo& tensor = tensor_of(source, ask);
  if (!source.holds(tensor, ask.offset)) return {};
  WeightPiece piece{.bytes = std::vector<std::byte>(piece_size(tensor, ask.offset))};
  source.read(tensor, ask.offset, piece.bytes);
  piece.hash = piece_hash(piece.bytes);
  if (piece.hash == ask.held) piece.bytes.clear();
  return piece;
}

}  // namespace baton
