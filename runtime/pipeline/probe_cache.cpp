#include "runtime/pipeline/probe_cache.hpp"

#include <algorithm>
#include <ctime>

#include "base/file.hpp"
#include "runtime/pipeline/caps_json.hpp"

namespace baton {
namespace {

using nlohmann::json;

constexpr int format_version = 2;
constexpr std::int64_t lifetime_seconds = std::int64_t{30} * 24 * 3600;
constexpr std::int64_t busy_lifetime_seconds = 600;  // whatever slowed it may well have ended
constexpr Bytes most_file_bytes = 256 * megabyte;

// What is free changes from moment to moment. `kept` starts 2% below it, and follows only when it
// falls under that or rises by a tenth.
bool steady(Bytes& kept, Bytes& free) {
  const bool moves = free < kept || free > kept + kept / 10;
  if (moves) kept = free - free / 50;
  free = kept;
  return moves;
}

DeviceCaps& device_named(NodeCaps& caps, const std::string& name) {
  const auto found = std::ranges::find(caps.devices, name, &DeviceCaps::name);
  return found != caps.devices.end() ? *found : caps.devices.emplace_back(DeviceCaps{name});
}

}  // namespace

ProbeCache::ProbeCache(std::filesystem::path file)
    : file_(std::move(file)), now_(std::time(nullptr)) {
  try {
    const json stored = json::parse(read_file(file_, most_file_bytes));
    if (stored.at("version") != format_version) return;
    const auto load = [&](const char* name, auto& entries) {
      for (const auto& [key, entry] : stored.at(name).items()) {
        const auto measured_at = entry.at("measured_at").template get<std::int64_t>();
        if (measured_at > now_ || measured_at < now_ - lifetime_seconds) continue;
        entries[key] = {measured_at, entry.at("caps")};
      }
    };
    load("nodes", nodes_);
    load("links", links_);
    std::erase_if(nodes_, [&](const auto& node) {
      return node.second.measured_at < now_ - busy_lifetime_seconds &&
             std::ranges::any_of(node.second.caps.devices, &DeviceCaps::was_busy);
    });
  } catch (const std::exception&) {
    nodes_.clear();
    links_.clear();
  }
}

bool ProbeCache::knows(const std::string& node, const std::vector<Kernel>& kernels) const {
  const auto found = nodes_.find(node);
  if (found == nodes_.end() || found->second.caps.devices.empty()) return false;
  const KernelTimes& times = found->second.caps.devices.front().kernel_times;
  return std::ranges::all_of(kernels, [&](const Kernel& kernel) { return times.contains(kernel); });
}

void ProbeCache::add_speeds(const std::string& node, const NodeCaps& measured) {
  changed_ = true;
  const auto [entry, is_new] = nodes_.try_emplace(node, Entry<NodeCaps>{now_});
  NodeCaps& kept = entry->second.caps;
  if (is_new) kept.disk_bytes_per_second = measured.disk_bytes_per_second;
  if (is_new) kept.device_links = measured.device_links;
  for (const DeviceCaps& device : measured.devices) {
    DeviceCaps& known = device_named(kept, device.name);
    known.kernel_times.insert_range(device.kernel_times);
    known.was_busy |= device.was_busy;
    if (known.gflops > 0) continue;
    known.gflops = device.gflops;
    known.memory_bytes_per_second = device.memory_bytes_per_second;
    known.unusable = device.unusable;
  }
}

NodeCaps ProbeCache::steadied(const std::string& node, NodeCaps fresh) {
  auto& [measured_at, kept] = nodes_.at(node);
  age_ = std::max(age_, Seconds(now_ - measured_at));
  fresh.disk_bytes_per_second = kept.disk_bytes_per_second;
  fresh.device_links = kept.device_links;
  changed_ |= steady(kept.ram_available_bytes, fresh.ram_available_bytes);
  changed_ |= steady(kept.disk_free_bytes, fresh.disk_free_bytes);
  for (DeviceCaps& device : fresh.devices) {
    DeviceCaps& known = device_named(kept, device.name);
    changed_ |= steady(known.free_bytes, device.free_bytes);
    device.gflops = known.gflops;
    device.memory_bytes_per_second = known.memory_bytes_per_second;
    device.kernel_times = known.kernel_times;
    device.was_busy = known.was_busy;
    if (device.unusable.empty()) device.unusable = known.unusable;
  }
  return fresh;
}

std::optional<LinkCaps> ProbeCache::link(const std::string& pair) const {
  const auto found = links_.find(pair);
  return found != links_.end() ? std::optional(found->second.caps) : std::nullopt;
}

void ProbeCache::add_link(const std::string& pair, const LinkCaps& measured) {
  changed_ = true;
  links_[pair] = {now_, measured};
}

void ProbeCache::forget(const std::string& prefix) {
  const auto forget_in = [&](auto& entries) {
    auto entry = entries.lower_bound(prefix);
    while (entry != entries.end() && entry->first.starts_with(prefix)) entry = entries.erase(entry);
  };
  forget_in(nodes_);
  forget_in(links_);
}

void ProbeCache::save() const try {
  if (file_.empty() || !changed_) return;
  json stored{{"version", format_version}, {"nodes", json::object()}, {"links", json::object()}};
  const auto store = [&](const char* name, const auto& entries) {
    for (const auto& [key, entry] : entries) {
      stored[name][key] = {{"measured_at", entry.measured_at}, {"caps", entry.caps}};
    }
  };
  store("nodes", nodes_);
  store("links", links_);
  const std::string text = stored.dump(-1, ' ', false, json::error_handler_t::replace);
  std::filesystem::create_directories(file_.parent_path());
  AtomicFile file(file_);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
} catch (const std::exception&) {
  return;
}

}  // namespace baton
