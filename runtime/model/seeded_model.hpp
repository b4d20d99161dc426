#pragma once

#include <filesystem>
#include <string>

#include "planner/tensor_index.hpp"

namespace baton {

// A small transformer with random weights of unit scale, so that every part of it shows in the
// logits. It has no tokenizer.
struct SeededModel {
  std::string architecture = "llama";
  int layers = 6;
  std::int64_t width = 256;
  std::int64_t heads = 4;
  std::int64_t kv_heads = 2;  // gpt2 has as many as heads
  std::int64_t inner_width = 512;
  std::int64_t vocabulary = 320;
  std::int64_t context = 1024;
  bool tied = false;
  TensorType type = TensorType::parse("F16");
  std::uint32_t seed = 1;

  // What write() writes. A caller may change the index in between.
  TensorIndex index() const;

  void write(const std::filesystem::path& path) const { write(path, index()); }
  void write(const std::filesystem::path& path, const TensorIndex& contents) const;
};

}  // namespace baton
