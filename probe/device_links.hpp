#pragma once

#include <filesystem>
#include <span>

#include "planner/node_caps.hpp"
#include "probe/devices.hpp"

namespace baton {

// What lies between two PCI devices, or with no `to` between one and the CPU. Empty if Linux does
// not say. `root` is where /sys is.
std::string pci_path(const std::filesystem::path& root, const std::string& from,
                     const std::string& to);

// Times a copy in each direction between every two of the devices. Throws Error.
std::vector<DeviceLink> measure_device_links(std::span<const Device> devices,
                                             const std::filesystem::path& root);

}  // namespace baton
