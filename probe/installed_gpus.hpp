#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace baton {

struct InstalledGpu {
  std::string bus_id;  // "0000:01:00.0"
  std::string family;  // the back end that would drive it: "cuda", "rocm" or "vulkan"
  std::string description;
};

// The GPUs that Linux sees, whether or not ggml can use them. `root` is where /proc and /sys are.
std::vector<InstalledGpu> installed_gpus(const std::filesystem::path& root = "/");

}  // namespace baton
