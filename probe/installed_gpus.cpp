#include "probe/installed_gpus.hpp"

#include <fmt/core.h>

#include <map>

#include "probe/system_file.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

struct Maker {
  std::string_view pci_vendor;
  const char* name;
  const char* family;
};

// Other makers' display devices are server consoles and virtual screens.
constexpr Maker makers[] = {
    {"0x10de", "NVIDIA", "cuda"}, {"0x1002", "AMD", "rocm"}, {"0x8086", "Intel", "vulkan"}};

}  // namespace

std::vector<InstalledGpu> installed_gpus(const fs::path& root) {
  std::map<std::string, InstalledGpu> by_bus_id;
  std::error_code absent;
  for (const fs::path& entry : fs::directory_iterator(root / "sys/bus/pci/devices", absent)) {
    const bool is_display = system_value(entry / "class").starts_with("0x03");
    for (const Maker& maker : makers) {
      if (!is_display || system_value(entry / "vendor") != maker.pci_vendor) continue;
      by_bus_id[entry.filename()] = {
          entry.filename(), maker.family,
          fmt::format("{} GPU {}", maker.name, system_value(entry / "device"))};
    }
  }
  // NVIDIA's driver knows the model's name, and is visible in containers that hide the bus.
  for (const fs::path& entry : fs::directory_iterator(root / "proc/driver/nvidia/gpus", absent)) {
    by_bus_id[entry.filename()] = {entry.filename(), "cuda",
                                   system_value(entry / "information", "Model:")};
  }
  std::vector<InstalledGpu> gpus;
  gpus.reserve(by_bus_id.size());
  for (auto& [bus_id, gpu] : by_bus_id) gpus.push_back(std::move(gpu));
  return gpus;
}

}  // namespace baton
