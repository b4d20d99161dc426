#pragma once

#include <cmath>
#include <functional>
#include <random>

#include "base/temp_dir.hpp"
#include "runtime/model/seeded_model.hpp"
#include "runtime/model/tensor_source.hpp"
#include "runtime/text/token.hpp"

namespace baton::testing {

// A seeded model on disk, after any `change` to its index.
struct SeededFile {
  explicit SeededFile(
      const SeededModel& model,
      const std::function<void(TensorIndex&)>& change = [](TensorIndex&) {})
      : source([&] {
          TensorIndex index = model.index();
          change(index);
          model.write(path, index);
          return read_gguf_index(path);
        }()) {}

  TempDir dir;
  std::filesystem::path path = dir / "model.gguf";
  TensorSource source;
};

inline std::vector<Token> seeded_tokens(int count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % SeededModel().vocabulary);
  return tokens;
}

// The size of the difference over the size of `expected`, both as root mean squares.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  BATON_ASSERT(actual.size() == expected.size());
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

}  // namespace baton::testing
