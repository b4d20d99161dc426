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
  ggml_backend_dev_props properties() const;
  std::string bus_id() const;  // on PCI, or empty
};

// The devices of every ggml back end this process has, the CPU first.
std::vector<Device> list_devices();

// Checks all of their servers, and only then lets find_device() give them. From then on the loss
// of a server aborts this process, and one that hangs holds it for ever. Throws Error.
void add_rpc_devices(const std::vector<std::string>& names);

// ggml's version and the devices' models.
std::string build_description();

// Throws InputError, listing what there is.
Device find_device(std::string_view name);

// Where ggml's loadable back ends are, if it has any.
std::filesystem::path backend_folder();

}  // namespace baton
