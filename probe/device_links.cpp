#include "probe/device_links.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "probe/backend.hpp"
#include "probe/system_file.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t sample_bytes = 32 << 20;
constexpr int passes = 3;

// Linux does not show NVLink. NVIDIA's management library comes with the driver, and does.
bool has_nvlink(const std::string& from, const std::string& to) {
  static void* const library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  const auto call = [&](const char* name, auto... arguments) {
    void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
    return function != nullptr &&
           reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...) == 0;
  };
  constexpr int over_nvlink = 2;  // NVML_P2P_CAPS_INDEX_NVLINK
  void* first = nullptr;
  void* second = nullptr;
  int status = -1;
  return call("nvmlInit_v2") && call("nvmlDeviceGetHandleByPciBusId_v2", from.c_str(), &first) &&
         call("nvmlDeviceGetHandleByPciBusId_v2", to.c_str(), &second) &&
         call("nvmlDeviceGetP2PStatus", first, second, over_nvlink, &status) && status == 0;
}

struct Sample {
  explicit Sample(const Device& device) : backend(device, 1), context(new_tensor_context(1)) {
    tensor = ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, sample_bytes / sizeof(float));
    memory = allocate_tensors(*context, backend.plain_memory());
    ggml_backend_buffer_clear(memory.get(), 0);
  }

  Backend backend;
  ggml_context_ptr context;
  ggml_backend_buffer_ptr memory;
  ggml_tensor* tensor;
};

double copy_rate(const Sample& from, const Sample& to) {
  Seconds best = Seconds::max();
  for (int pass = 0; pass < passes; ++pass) {
    const Instant start = Clock::now();
    ggml_backend_tensor_copy_async(from.backend.get(), to.backend.get(), from.tensor, to.tensor);
    float first = 0;  // some back ends return before they are done, but none answers this early
    ggml_backend_synchronize(to.backend.get());
    ggml_backend_tensor_get(to.tensor, &first, 0, sizeof first);
    best = std::min<Seconds>(best, Clock::now() - start);
  }
  return sample_bytes / best.count();
}

}  // namespace

std::string pci_path(const fs::path& root, const std::string& from, const std::string& to) {
  std::error_code absent;
  const auto place_of = [&](const std::string& id) {
    return fs::canonical(root / "sys/bus/pci/devices" / id, absent);
  };
  const fs::path first = from.empty() ? fs::path() : place_of(from);
  if (first.empty()) return {};
  if (to.empty()) {
    const std::string speed = system_value(first / "max_link_speed");
    return speed.empty() ? ""
                         : fmt::format("{} x{}", speed, system_value(first / "current_link_width"));
  }
  const fs::path second = place_of(to);
  if (second.empty()) return {};
  // The folders run from the host bridge, "pci0000:00", through each bridge to the device.
  const auto parting =
      std::mismatch(first.begin(), first.end(), second.begin(), second.end()).first;
  const std::string last_common = *std::prev(parting);
  if (last_common.starts_with("pci")) return "one PCIe host bridge";
  if (last_common.contains(':')) return "a PCIe switch";
  const bool is_one_node = system_value(first / "numa_node") == system_value(second / "numa_node");
  return is_one_node ? "two PCIe host bridges" : "two NUMA nodes";
}

std::vector<DeviceLink> measure_device_links(std::span<const Device> devices,
                                             const fs::path& root) {
  std::vector<DeviceLink> links;
  if (devices.size() < 2) return links;
  const std::list<Sample> samples(devices.begin(), devices.end());
  for (const Sample& from : samples) {
    for (const Sample& to : samples) {
      if (&from == &to) continue;
      const Device& source = from.backend.device();
      const Device& target = to.backend.device();
      std::string first = source.bus_id();
      std::string second = target.bus_id();
      if (source.is_cpu()) std::swap(first, second);
      const bool is_nvlink = !second.empty() && has_nvlink(first, second);
      links.push_back({source.name, target.name,
                       is_nvlink ? "NVLink" : pci_path(root, first, second), copy_rate(from, to)});
    }
  }
  return links;
}

}  // namespace baton
