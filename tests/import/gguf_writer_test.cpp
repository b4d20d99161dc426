#include "runtime/import/gguf_writer.hpp"

#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "base/temp_dir.hpp"
#include "tests/import/tensor_values.hpp"
#include "tests/support/mentions.hpp"

namespace baton {
namespace {

using namespace testing;

TEST_CASE("metadata and tensors read back as they were written") {
  const TempDir dir;
  const Metadata metadata{{{"flag", true},
                           {"count", std::int64_t{7}},
                           {"negative", std::int64_t{-7}},
                           {"ratio", 0.5},
                           {"ids", std::vector<std::int64_t>{1, -2}},
                           {"scores", std::vector{0.25, -1.0}},
                           {"words", std::vector<std::string>{"", "two"}}}};
  std::vector<float> many(1000 * 301);  // enough to be converted on several threads
  std::iota(many.begin(), many.end(), 0.0F);
  GgufWriter writer(dir / "m.gguf", metadata, {{"odd", {3}}, {"large", {1000, 301}}});
  writer.append_rows(std::vector<float>{1, 2, 3});
  writer.append_rows(std::span(many).first(2000));
  writer.append_rows(std::span(many).subspan(2000));
  CHECK(!exists(dir / "m.gguf"));
  writer.finish();

  const TensorIndex index = read_gguf_index(dir / "m.gguf");
  CHECK((index.metadata.values == metadata.values));
  CHECK(tensor_values(index, "odd") == std::vector<float>{1, 2, 3});
  CHECK(tensor_values(index, "large") == many);
}

TEST_CASE("quantised rows keep their direction") {
  const TempDir dir;
  std::mt19937 random(1);
  std::vector<float> values(512);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  const auto dot = [](const auto& a, const auto& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  for (const TensorType type : writable_types()) {
    // ggml takes seconds to prepare each of these grids. IQ2_XXS stands for them.
    if (std::set<std::string>{"IQ1_S", "IQ1_M", "IQ2_XS", "IQ2_S"}.contains(type.name())) continue;
    CAPTURE(type.name());
    GgufWriter writer(dir / "m.gguf", {}, {{"w", {256, 2}, type}});
    writer.append_rows(values);
    writer.finish();
    const auto read = tensor_values(read_gguf_index(dir / "m.gguf"), "w");
    CHECK(dot(read, values) / std::sqrt(dot(read, read) * dot(values, values)) > 0.5);
  }
}

TEST_CASE("a tensor that ggml would abort on is refused") {
  const TempDir dir;
  const auto write = [&](const TensorInfo& tensor) { GgufWriter(dir / "m.gguf", {}, {tensor}); };
  check_refuses([&] { write({"w", {48}, TensorType::parse("q4_0")}); }, {"w", "48", "32"});
  check_refuses([&] { write({"w", {32}, TensorType::parse("i32")}); }, {"I32"});
  check_refuses([&] { write({"w", {32, 0}}); }, {"shape"});
  CHECK(is_empty(dir.path()));
}

}  // namespace
}  // namespace baton
