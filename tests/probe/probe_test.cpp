#include "probe/probe.hpp"

#include <algorithm>

#include "base/temp_dir.hpp"
#include "probe/device_links.hpp"
#include "probe/host.hpp"
#include "probe/kernel_speed.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// A machine's /proc and /sys, with 8,192,000,000 bytes available.
struct FakeRoot : TempDir {
  FakeRoot() { write("proc/meminfo", "MemTotal:  16000000 kB\nMemAvailable:    8000000 kB\n"); }
};

}  // namespace

TEST_CASE("the tightest enclosing cgroup limits the RAM, and its cached files count as free") {
  const FakeRoot root;
  CHECK(available_ram(root.path()) == 8'192'000'000);

  root.write("proc/self/cgroup", "0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  root.write("sys/fs/cgroup/outer/memory.max", "4000\n");
  root.write("sys/fs/cgroup/outer/memory.current", "3000\n");
  root.write("sys/fs/cgroup/outer/memory.stat", "anon 1\ninactive_file 500\nactive_file 200\n");
  CHECK(available_ram(root.path()) == 1700);
}

TEST_CASE("a version 1 container that sees only its own cgroup is limited too") {
  const FakeRoot root;
  root.write("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 9\ntotal_inactive_file 100\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  CHECK(available_ram(root.path()) == 3100);
  CHECK(useful_threads({0, 1, 2, 3}, root.path()) == 2);
}

TEST_CASE("threads are physical cores, within the quota, and at least one") {
  const FakeRoot root;
  for (const char* cpu : {"0", "1"}) {
    root.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
               "0-1");
  }
  CHECK(useful_threads({0, 1, 2, 3}, root.path()) == 3);
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  CHECK(useful_threads({0, 1, 2, 3}, root.path()) == 1);
}

TEST_CASE("each kind of kernel is timed, and one that ggml would abort on is left out") {
  const auto type = TensorType::parse;
  const std::vector<Kernel> good{{Kernel::Op::matrix, type("IQ1_S"), 512, 300, 0, 3},
                                 {Kernel::Op::table, type("Q6_K"), 256, 100000},
                                 {Kernel::Op::attention, type("Q8_0"), 64, 8, 2, 70},
                                 {Kernel::Op::glue, type("F32"), 100, 333, 0, 2}};
  const std::vector<Kernel> bad{{Kernel::Op::matrix, type("Q4_K"), 100, 8},
                                {Kernel::Op::matrix, type("I32"), 64, 8},
                                {Kernel::Op::attention, type("F16"), 64, 8, 3},
                                {Kernel::Op::glue, type("F32"), 64, -1}};
  const Backend cpu(find_device("cpu"), 1);
  const KernelTimes times = time_kernels(cpu, 1, good, Seconds(0)).times;
  for (const Kernel& kernel : good) CHECK(times.at(kernel) > 0);
  CHECK(time_kernels(cpu, 1, bad, Seconds(0)).times.empty());
}

TEST_CASE("a probe measures the CPU and the disk, and shows a GPU that it cannot drive") {
  const FakeRoot root;
  const auto add_pci = [&](const std::string& bus_id, const char* kind, const char* vendor) {
    root.write("sys/bus/pci/devices/" + bus_id + "/class", kind);
    root.write("sys/bus/pci/devices/" + bus_id + "/vendor", vendor);
  };
  add_pci("00ff:01:00.0", "0x030200\n", "0x10de\n");
  add_pci("00ff:02:00.0", "0x020000\n", "0x8086\n");  // a network card
  root.write("proc/driver/nvidia/gpus/00ff:01:00.0/information", "Model: \t\t GeForce RTX 3070\n");
  const TempDir models;
  const NodeCaps caps = probe_node(
      {.checkpoint = models / "not/yet/made", .duration = Seconds(0.05), .root = root.path()});

  const DeviceCaps& cpu = caps.devices.front();
  CHECK(cpu.name == "cpu");
  CHECK(cpu.free_bytes == 8'192'000'000);
  CHECK((cpu.gflops > 0 && cpu.memory_bytes_per_second > 0));
  CHECK((caps.disk_free_bytes > 0 && caps.disk_bytes_per_second > 0));
  CHECK(std::filesystem::is_empty(models.path()));

  const auto is_unusable = [](const DeviceCaps& device) { return !device.unusable.empty(); };
  CHECK(std::ranges::count_if(caps.devices, is_unusable) == 1);
  CHECK(caps.devices.back().description == "GeForce RTX 3070");
  check_mentions(caps.devices.back().unusable, {"present, but"});
}

TEST_CASE("the path between two GPUs is the nearest bridge that they have in common") {
  const FakeRoot root;
  std::filesystem::create_directories(root / "sys/bus/pci/devices");
  const auto add = [&](const std::string& id, const std::string& bridges, const char* numa_node) {
    const std::string folder = fmt::format("sys/devices/{}/{}", bridges, id);
    root.write(folder + "/numa_node", numa_node);
    root.write(folder + "/max_link_speed", "16.0 GT/s PCIe");
    root.write(folder + "/current_link_width", "8");
    std::filesystem::create_directory_symlink(root / folder, root / ("sys/bus/pci/devices/" + id));
  };
  add("a:0", "pci0:00/0:01/0:02", "0");
  add("b:0", "pci0:00/0:01/0:03", "0");
  add("c:0", "pci0:00/0:04", "0");
  add("d:0", "pci0:40/0:41", "0");
  add("e:0", "pci0:80/0:81", "1");
  CHECK(pci_path(root.path(), "a:0", "") == "16.0 GT/s PCIe x8");
  CHECK(pci_path(root.path(), "a:0", "b:0") == "a PCIe switch");
  CHECK(pci_path(root.path(), "a:0", "c:0") == "one PCIe host bridge");
  CHECK(pci_path(root.path(), "a:0", "d:0") == "two PCIe host bridges");
  CHECK(pci_path(root.path(), "a:0", "e:0") == "two NUMA nodes");
  CHECK(pci_path(root.path(), "a:0", "f:0").empty());
}

TEST_CASE("copies are timed both ways between every two devices") {
  const Device cpu = find_device("cpu");
  const auto links = measure_device_links(std::vector{cpu, Device{"other", cpu.handle}}, "/");
  REQUIRE(links.size() == 2);
  CHECK((links[1].from == "other" && links[1].to == "cpu" && links[1].bytes_per_second > 0));
}

}  // namespace baton::testing
