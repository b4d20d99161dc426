#include "probe/devices.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>

#include "base/error.hpp"
#include "base/text.hpp"
#include "planner/device_choice.hpp"
#include "planner/ggml_log.hpp"
#include "probe/rpc_server.hpp"
#include "runtime/kernels/kernel_set.hpp"

namespace baton {

// Always explicit: by default ggml would load code from the current folder.
std::filesystem::path backend_folder() {
#ifdef BATON_GGML_BACKEND_DIR
  // A copy on another machine has them beside its library.
  if (std::filesystem::exists(BATON_GGML_BACKEND_DIR)) return BATON_GGML_BACKEND_DIR;
#endif
  Dl_info library{};
  BATON_ASSERT(dladdr(reinterpret_cast<void*>(&ggml_backend_load_all_from_path), &library) != 0);
  return std::filesystem::absolute(library.dli_fname).parent_path();
}

namespace {

constexpr Seconds rpc_greeting_timeout{5};

std::vector<Device> rpc_devices;

void load_backends() {
  static std::once_flag once;
  std::call_once(once, [] {
    silence_ggml();
    // Back ends are either linked in, and so registered already, or all loadable.
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(backend_folder().c_str());
  });
}

std::string family_of(ggml_backend_reg_t backend) {
  const std::string name = lower_case(ggml_backend_reg_name(backend));
  return name == "mtl" ? "metal" : name.substr(0, name.find('['));
}

}  // namespace

ggml_backend_dev_props Device::properties() const {
  ggml_backend_dev_props all{};
  ggml_backend_dev_get_props(handle, &all);
  return all;
}

std::string Device::bus_id() const {
  const char* id = properties().device_id;
  return id != nullptr ? lower_case(id) : "";
}

void add_rpc_devices(const std::vector<std::string>& names) {
  load_backends();
  ggml_backend_reg_t backend = ggml_backend_reg_by_name("RPC");
  if (backend == nullptr) throw Error("this worker's ggml was built without its RPC back end");
  for (const std::string& name : names) {
    const auto [server, index] = RpcDevice::parse(name);
    if (const unsigned count = count_rpc_devices(server, rpc_greeting_timeout); index >= count)
      throw Error("the RPC server at {} has no device {}; it has {}", server.text(), index, count);
  }
  const auto add_server = reinterpret_cast<ggml_backend_reg_t (*)(const char*)>(
      ggml_backend_reg_get_proc_address(backend, "ggml_backend_rpc_add_server"));
  for (const std::string& name : names) {
    const auto [server, index] = RpcDevice::parse(name);
    ggml_backend_reg_t added = add_server(server.text().c_str());
    if (added == nullptr) throw Error("the RPC server at {} has gone", server.text());
    rpc_devices.push_back({name, ggml_backend_reg_dev_get(added, index)});
  }
}

std::vector<Device> list_devices() {
  load_backends();
  std::vector<Device> devices{{"cpu", ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)}};
  if (devices.front().handle == nullptr) {
    throw Error("ggml has no CPU back end in {}", backend_folder().string());
  }
  for (std::size_t b = 0; b < ggml_backend_reg_count(); ++b) {
    ggml_backend_reg_t backend = ggml_backend_reg_get(b);
    for (std::size_t d = 0; d < ggml_backend_reg_dev_count(backend); ++d) {
      ggml_backend_dev_t device = ggml_backend_reg_dev_get(backend, d);
      const auto type = ggml_backend_dev_type(device);
      if (type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU) {
        devices.push_back({fmt::format("{}:{}", family_of(backend), d), device});
      }
    }
  }
  return devices;
}

std::string build_description() {
  std::string text = fmt::format("ggml {}", ggml_version());
  if (const KernelSet* set = chosen_kernel_set()) text += fmt::format("; {} kernels", set->name);
  for (const Device& device : list_devices()) {
    text += fmt::format("; {} {}", device.name, ggml_backend_dev_description(device.handle));
  }
  return text;
}

Device find_device(std::string_view name) {
  if (const auto remote = std::ranges::find(rpc_devices, name, &Device::name);
      remote != rpc_devices.end())
    return *remote;
  std::string known;
  for (Device& device : list_devices()) {
    if (device.name == name) return std::move(device);
    known += (known.empty() ? "" : ", ") + device.name;
  }
  throw InputError("there is no device '{}'; this worker has {}", name, known);
}

}  // namespace baton
