#include "probe/probe.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "planner/device_choice.hpp"
#include "probe/device_links.hpp"
#include "probe/disk.hpp"
#include "probe/host.hpp"
#include "probe/installed_gpus.hpp"
#include "probe/kernel_speed.hpp"

namespace baton {
namespace {

// The two figures that describe a device whatever the model.
void measure_speed(const Backend& backend, const ProbeOptions& options, DeviceCaps& caps) {
  const Kernel compute{Kernel::Op::matrix, TensorType::parse("Q4_K"), 4096, 16384, 0, 256};
  const Kernel memory{Kernel::Op::table, TensorType::parse("F32"), 2048, 1 << 20};
  std::vector<Kernel> kernels = options.kernels;
  kernels.insert(kernels.end(), {compute, memory});
  const double share = backend.device().is_cpu() ? 0.85 : 0.3;
  KernelSpeeds speeds = time_kernels(backend, options.threads, kernels, options.duration * share);
  caps.kernel_times = std::move(speeds.times);
  caps.was_busy = speeds.was_busy;
  if (!caps.kernel_times.contains(compute) || !caps.kernel_times.contains(memory)) {
    throw Error("{} cannot multiply Q4_K and F32 matrices", caps.name);
  }
  caps.gflops = 2e-9 * compute.width * compute.rows * compute.tokens / caps.kernel_times[compute];
  caps.memory_bytes_per_second =
      sizeof(float) * memory.width * memory.rows / caps.kernel_times[memory];
}

DeviceCaps measure(const Device& device, const ProbeOptions& options, Bytes ram) {
  const ggml_backend_dev_props properties = device.properties();
  DeviceCaps caps{.name = device.name,
                  .description = properties.description,
                  .shares_ram = properties.type != GGML_BACKEND_DEVICE_TYPE_GPU,
                  .bus_id = device.bus_id()};
  try {
    const Backend backend(device, options.threads);
    if (options.duration.count() > 0) measure_speed(backend, options, caps);
    // Asked now that the driver has taken its own share.
    caps.free_bytes = device.is_cpu() ? ram : device.properties().memory_free;
  } catch (const Error& error) {
    if (device.is_cpu()) throw;
    caps.unusable = error.what();
    caps.was_busy = true;  // perhaps only for now, as when another program holds its memory
  }
  return caps;
}

// Adds the GPUs that are in the machine but that no back end drives.
void add_undriven_gpus(const std::vector<Device>& devices, const ProbeOptions& options,
                       NodeCaps& caps) {
  std::set<std::string> driven;
  for (const Device& device : devices) driven.insert(device.bus_id());
  for (const InstalledGpu& gpu : installed_gpus(options.root)) {
    if (driven.contains(gpu.bus_id)) continue;
    const auto index = std::ranges::count_if(caps.devices, [&](const DeviceCaps& known) {
      return known.name.starts_with(gpu.family + ':');
    });
    const bool built_in = ggml_backend_reg_by_name(gpu.family.c_str()) != nullptr;
    caps.devices.push_back(
        {.name = fmt::format("{}:{}", gpu.family, index),
         .description = gpu.description,
         .unusable = built_in ? "present, but its driver does not offer it to this process"
                              : fmt::format("present, but {} is not built in", gpu.family)});
  }
}

}  // namespace

NodeCaps probe_node(const ProbeOptions& options) {
  NodeCaps caps{.machine = machine_identity(),
                .ram_available_bytes = available_ram(options.root),
                .threads = options.threads,
                .disk_free_bytes = free_disk_bytes(options.checkpoint)};
  const std::vector<Device> devices = list_devices();
  std::vector<Device> usable;
  for (const Device& device : devices) {
    caps.devices.push_back(measure(device, options, caps.ram_available_bytes));
    if (caps.devices.back().unusable.empty()) usable.push_back(device);
  }
  add_undriven_gpus(devices, options, caps);
  if (options.duration.count() > 0) {
    caps.disk_bytes_per_second = uncached_read_rate(options.checkpoint, options.duration * 0.15);
    try {
      caps.device_links = measure_device_links(usable, options.root);
    } catch (const Error&) {
      caps.device_links.clear();  // a GPU is too full for the sample, and no plan rests on these
    }
  }
  return caps;
}

DeviceCaps probe_rpc_device(const std::string& name, const ProbeOptions& options) {
  const Device device = find_device(name);
  DeviceCaps caps = measure(device, options, 0);
  if (!caps.unusable.empty()) throw Error("{}: {}", name, caps.unusable);
  caps.description = "ggml RPC server";
  // The protocol does not name a device. On this machine its size tells which it is, and among
  // equals its index, as a server lists the GPUs in ggml's order.
  const RpcDevice remote = RpcDevice::parse(name);
  if (!remote.server.is_loopback()) return caps;
  std::optional<Device> same;
  for (unsigned gpus = 0; const Device& local : list_devices()) {
    const bool has_index =
        local.properties().type != GGML_BACKEND_DEVICE_TYPE_CPU && gpus++ == remote.index;
    if (local.properties().memory_total == device.properties().memory_total && (has_index || !same))
      same = local;
  }
  if (same) {
    caps.shares_ram = same->properties().type != GGML_BACKEND_DEVICE_TYPE_GPU;
    caps.bus_id = same->bus_id();
  }
  return caps;
}

}  // namespace baton
