#pragma once

#include <ggml-backend.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace baton {

struct Device {
  std::string name;  // "cpu", or the back end and an index: "cuda:0"
  ggml_backend_dev_t handle = nullptr;

  bool is_cpu() const { return name == "cpu"; }
};

// The devices of every ggml back end this process has, the CPU first.
std::vector<Device> list_devices();

// ggml's version and the devices' models.
std::string build_description();

// Throws InputError, listing what there is.
Device find_device(std::string_view name);

// Where ggml's loadable back ends are, if it has any.
std::filesystem::path backend_folder();

}  // namespace baton
