#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/temp_dir.hpp"

namespace baton::testing {

using Files = std::map<std::string, std::string>;

// A one-layer Hugging Face checkpoint. Element i of each tensor is `first + i % 251`, which every
// dtype holds exactly.
struct Checkpoint {
  struct Tensor {
    std::vector<std::int64_t> shape;
    float first = 0;
  };

  // 64 wide, with two heads of 32 and 300 tokens. The feed-forward layer is 40 wide.
  static Checkpoint llama();
  static Checkpoint gpt2();

  Files files() const;

  // Returns the folder, "tiny" in `dir`.
  std::filesystem::path write(const TempDir& dir) const;

  std::map<std::string, std::string> config;  // values as JSON
  std::map<std::string, Tensor> tensors;
  std::string dtype = "F32";
  bool sharded = false;
  Files other_files;
};

}  // namespace baton::testing
