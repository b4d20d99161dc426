#include "probe/host.hpp"

#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "probe/system_file.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

// Empty for "max" and -1, which both mean no limit.
std::optional<Bytes> number_in(const fs::path& file, std::string_view key = "", int field = 0) {
  const std::string value = system_value(file, key);
  const auto fields = split(value, ' ');
  return field < std::ssize(fields) ? parse_number<Bytes>(fields[field]) : std::nullopt;
}

// This process's cgroups for a controller, with their ancestors, in both versions of the layout.
// A container may see only the top one.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    const bool unified = fields[1].empty();
    if (!unified && !std::ranges::contains(split(fields[1], ','), controller)) continue;
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  std::string stat_prefix;
};

// Cached files count as used, but the kernel gives them up before it enforces the limit.
std::optional<Bytes> room_in(const fs::path& cgroup, const MemoryFiles& files) {
  const auto limit = number_in(cgroup / files.limit);
  if (!limit) return std::nullopt;
  Bytes used = number_in(cgroup / files.usage).value_or(0);
  for (const char* cache : {"active_file ", "inactive_file "}) {
    used -=
        std::min(used, number_in(cgroup / "memory.stat", files.stat_prefix + cache).value_or(0));
  }
  return *limit - std::min(*limit, used);
}

}  // namespace

Bytes available_ram(const fs::path& root) {
  const auto kibibytes = number_in(root / "proc/meminfo", "MemAvailable:");
  if (!kibibytes) throw Error("cannot read the available memory from /proc/meminfo");
  Bytes available = *kibibytes * 1024;
  for (const fs::path& cgroup : cgroup_folders(root, "memory")) {
    for (const MemoryFiles& files :
         {MemoryFiles{"memory.max", "memory.current", ""},
          {"memory.high", "memory.current", ""},
          {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}}) {
      available = std::min(available, room_in(cgroup, files).value_or(available));
    }
  }
  return available;
}

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

int useful_threads(const std::vector<int>& cpus, const fs::path& root) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string siblings = system_value(
        root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  Bytes threads = cores.size();
  const auto limit = [&](std::optional<Bytes> quota, std::optional<Bytes> period) {
    if (quota && period > 0U) threads = std::min(threads, *quota / *period);
  };
  for (const fs::path& cgroup : cgroup_folders(root, "cpu")) {
    limit(number_in(cgroup / "cpu.max"), number_in(cgroup / "cpu.max", "", 1));
    limit(number_in(cgroup / "cpu.cfs_quota_us"), number_in(cgroup / "cpu.cfs_period_us"));
  }
  return std::max(1, static_cast<int>(threads));
}

std::string host_name() { return system_value("/proc/sys/kernel/hostname"); }

std::string machine_identity() {
  return fmt::format("{}/{}", host_name(), system_value("/proc/sys/kernel/random/boot_id"));
}

Bytes resident_bytes() { return number_in("/proc/self/status", "VmRSS:").value_or(0) * 1024; }

void return_free_memory() { malloc_trim(0); }

// Pieces of cache are smaller than these. To map each one afresh would cost more than to decrypt
// it.
void return_large_blocks_at_once() {
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 6 << 20);
}

}  // namespace baton
