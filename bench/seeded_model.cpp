// Writes a GGUF of a named shape with random weights. Speed depends on the shape, not on training.

#include "runtime/model/seeded_model.hpp"

#include <fmt/ranges.h>
#include <ggml.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <ranges>

#include "bench/shapes/shapes.hpp"
#include "runtime/import/gguf_writer.hpp"

using namespace baton;

namespace {

constexpr std::array small_shapes{"llama", "qwen2", "qwen3", "gpt2"};

// Quantising gigabytes takes minutes, so a tensor is tiled from a few pieces, in random order.
constexpr std::int64_t piece_values = 256;  // whole blocks of any type
constexpr std::int64_t piece_count = 256;
constexpr Bytes write_bytes = 1 << 20;

// Matrices keep a unit input at unit scale, gains are near 1, biases near 0, and a recurrent state
// fades. Embeddings are of unit scale too, so that each token picks experts of its own.
std::vector<std::byte> pieces_for(const TensorInfo& tensor, std::mt19937& random) {
  float centre = 0;
  float spread = std::sqrt(3.0F / static_cast<float>(tensor.dim(0)));
  if (tensor.name.ends_with(".bias")) spread = 0.01F;
  if (tensor.name.starts_with("token_embd")) spread = std::sqrt(3.0F);
  if (tensor.dims.size() == 1 && !tensor.name.ends_with(".bias")) {
    centre = tensor.name.ends_with(".ssm_a") ? -0.02F : 1;
    spread = std::abs(centre) / 2;
  }
  std::uniform_real_distribution<float> draw(centre - spread, centre + spread);
  std::vector<float> values(piece_count * piece_values);
  std::ranges::generate(values, [&] { return draw(random); });
  const auto type = static_cast<ggml_type>(tensor.type.id);
  const std::vector<float> importance(piece_values, 1);
  std::vector<std::byte> pieces(piece_count * ggml_row_size(type, piece_values));
  ggml_quantize_chunk(type, values.data(), pieces.data(), 0, piece_count, piece_values,
                      importance.data());
  return pieces;
}

void write_tiled(const std::filesystem::path& path, const TensorIndex& index, std::uint32_t seed) {
  GgufWriter writer(path, index.metadata, index.tensors);
  std::mt19937 random(seed);
  std::vector<std::byte> tiled;
  for (const TensorInfo& tensor : index.tensors) {
    const std::vector<std::byte> pieces = pieces_for(tensor, random);
    const std::size_t piece_bytes = pieces.size() / piece_count;
    for (Bytes left = tensor.bytes(); left > 0; left -= tiled.size()) {
      for (tiled.clear(); tiled.size() < std::min(left, write_bytes);) {
        const std::byte* piece = &pieces[random() % piece_count * piece_bytes];
        tiled.insert(tiled.end(), piece, piece + piece_bytes);
      }
      tiled.resize(std::min<Bytes>(left, tiled.size()));
      writer.append_bytes(tiled);
    }
  }
  writer.finish();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string name = argc == 4 ? argv[1] : "";
  std::optional<TensorType> type;
  if (argc == 4 && argv[2] != std::string_view("mixed")) type = TensorType::parse(argv[2]);
  const auto published = bench::published_shapes(type);
  SeededModel small{.architecture = name, .layers = 10, .tied = name == "llama" || name == "gpt2"};
  if (published.contains(name)) {
    write_tiled(argv[3], published.at(name), small.seed);
  } else if (type && std::ranges::contains(small_shapes, name)) {
    small.type = *type;
    small.write(argv[3]);
  } else {
    throw InputError(
        "usage: seeded_model SHAPE TYPE OUT.gguf\n"
        "small shapes: {}\n"
        "published shapes, whose TYPE may also be 'mixed': {}",
        fmt::join(small_shapes, " "), fmt::join(std::views::keys(published), " "));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
