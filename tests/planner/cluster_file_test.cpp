#include "planner/cluster_file.hpp"

#include "base/temp_dir.hpp"
#include "planner/device_choice.hpp"
#include "tests/planner/scenario.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

Cluster read_text(std::string_view text) {
  return read_cluster_file(TempDir().write("c.toml", text));
}

const std::string one_node = "[[node]]\naddr = \"a:1\"\n";

TEST_CASE("the example file gives three stages on three workers of one machine") {
  Scenario s{.model = uniform_model(6), .cluster = read_cluster_file(BATON_EXAMPLE_CLUSTER)};
  s.caps.assign(3, {.machine = "one", .ram_available_bytes = 30 * gigabyte, .devices = {cpu()}});
  CHECK(s.cluster.notes.empty());
  CHECK(s.cluster.default_context);
  CHECK(cuts(s.planned()) == "127.0.0.1=0:2 127.0.0.1=2:4 127.0.0.1=4:6");
}

TEST_CASE("every setting reaches its field, through a byte-order mark and CRLF") {
  const TempDir dir;
  const Cluster cluster = read_cluster_file(dir.write(
      "c.toml",
      "\xEF\xBB\xBFmodel = 'm.gguf'\r\nseq = 8\r\ngen = 0\nrng_seed = 42\nreserve_ram_gb = 6\n"
      "experts_used = 4\n[placement]\npolicy = 'Manual'\n[placement.objective]\n"
      "optimize = 'memory'\ncontext = 8192.0\nstreams = 2\nkv_dtype = 'q8_0'\nhop_secs = 0.25\n"
      "kv_bytes_per_layer_token = 99\non_unknown_kv = 'assume'\n"
      "[[node]]\naddr = ' Host:9100 '\nckpt_dir = '/m'\ndevice = 'cuda+cpu'\nprecision = 'bf16'\n"
      "max_ram_gb = 0.3\nlayers = '2 : 5'\nthreads = 3\n"
      "[[node]]\naddr = '[::1]:2'\nrole = 'standby'\nstandby_for = 'host:9100'\n"));
  CHECK(cluster.model == "m.gguf");
  CHECK(cluster.folder == dir.path());
  CHECK(cluster.rng_seed == 42);
  CHECK(cluster.reserve_ram == 6 * gigabyte);
  CHECK(cluster.experts_used == 4);
  CHECK(cluster.policy == Policy::manual);
  CHECK(cluster.optimize == Objective::memory);
  CHECK(cluster.hop_seconds == 0.25);
  CHECK(cluster.cache_bytes_per_layer_token == 99);
  CHECK(cluster.on_unknown_cache == OnUnknownCache::assume);
  CHECK_FALSE(cluster.default_context);
  const Workload& workload = cluster.workload;
  CHECK(std::tuple(workload.prompt_tokens, workload.reply_tokens, workload.context,
                   workload.streams) == std::tuple(8, 0, 8192, 2));
  CHECK(workload.cache_type.name() == "Q8_0");
  const Node& node = cluster.nodes.at(0);
  CHECK(node.ckpt_dir == "/m");
  CHECK(node.device == "cuda+cpu");
  CHECK(node.precision == HopPrecision::bf16);
  CHECK(node.max_ram == 300 * megabyte);
  CHECK(node.layers == LayerRange{2, 5});
  CHECK(node.threads == 3);
  CHECK(cluster.nodes.at(1).standby_for == node.address);
  CHECK(cluster.notes.empty());
}

TEST_CASE("an assumed machine has the figures it was given, in bytes and seconds") {
  const Node node = read_text(one_node +
                              "device = 'metal'\n[node.assume]\nram_gb = 16\ngflops = 300\n"
                              "memory_gb_per_s = 50\ndisk_mb_per_s = 2000\ndisk_free_gb = 100\n"
                              "link_mbit_per_s = 800\nlink_delay_ms = 2\n"
                              "[[node.assume.gpu]]\nvram_gb = 8\ngflops = 9000\n")
                        .nodes.at(0);
  const NodeCaps& caps = node.assumed.value();
  CHECK(caps.ram_available_bytes == 16 * gigabyte);
  CHECK(caps.devices.at(0).memory_bytes_per_second == 50e9);
  CHECK(caps.devices.at(1).name == "metal:0");
  CHECK(caps.devices.at(1).free_bytes == 8 * gigabyte);
  CHECK(caps.devices.at(1).gflops == 9000);
  CHECK(caps.disk_bytes_per_second == 2e9);
  CHECK(caps.disk_free_bytes == 100 * gigabyte);
  CHECK_FALSE(caps.has_checkpoint);
  CHECK(node.link_bytes_per_second == 1e8);
  CHECK(node.link_delay_seconds == 0.002);
}

TEST_CASE("a group's members take the layers and phase that any of them gives, and must agree") {
  const std::string first = one_node + "group = 7\nlayers = '0:4'\n[[node]]\naddr = 'b:1'\n";
  const Cluster cluster = read_text("[placement]\ngroups = 'named'\nnccl = 'network'\n" + first +
                                    "group = ' 7'\nphase = 'Prefill'\n");
  CHECK(group_of(cluster, 1) == std::vector<std::size_t>{0, 1});
  CHECK(cluster.nodes[1].layers == LayerRange{0, 4});
  CHECK(cluster.nodes[0].phase == Phase::prefill);
  CHECK((!cluster.forms_groups && cluster.nccl_between_machines));
  check_refuses([&] { read_text(first + "group = '7'\nlayers = '0:3'"); }, {"layers", "group"});
  check_refuses([&] { read_text(first + "group = ''"); }, {"group", "expected a name"});
  check_refuses([&] { read_text(first + "group = 7\ndevice = 'rpc:mac:50052'"); }, {"RPC"});
}

TEST_CASE("an RPC device has a host, a port and perhaps an index") {
  CHECK(DeviceChoice::parse("RPC:Mac.local:50052 + rpc:10.0.0.2:7:1+cpu").rpc_devices() ==
        std::vector<std::string>{"rpc:mac.local:50052:0", "rpc:10.0.0.2:7:1"});
  for (const char* bad : {"rpc", "rpc:mac", "rpc:mac:1:x", "rpc:mac:1:2:3"})
    check_refuses([&] { DeviceChoice::parse(bad); }, {"rpc:HOST:PORT"});
  check_refuses([] { DeviceChoice::parse("rpc:[::1]:7"); }, {"IPv4"});
}

TEST_CASE("settings without an effect load, and each gets one note") {
  const std::string idle =
      "rng_seed = 1\nkv_cache = 'host'\n"
      "precision = 'f8e4m3'\n";
  const Cluster cluster =
      read_text("[placement.objective]\nprecision_ladder = ['f16', 'f6e3m2', 'int8']\n" + one_node +
                idle + "[[node]]\naddr = 'b:1'\n" + idle);
  CHECK(cluster.notes.size() == 4);
  CHECK(cluster.precision_ladder ==
        std::vector{TensorType::parse("f16"), TensorType::parse("q8_0")});
  CHECK(cluster.nodes.at(0).precision == HopPrecision::f32);
}

TEST_CASE(
    "[discover] needs no listed node, and takes neither a huge range nor an option as a host") {
  for (const std::string subnet : {"10.0.0.77/24", " 10.0.0 ", "10.0.0."}) {
    const auto hosts = read_text("[discover]\nsubnet = '" + subnet + "'").discovery.subnet->hosts();
    CHECK((hosts.size() == 254 && hosts.front() == "10.0.0.1" && hosts.back() == "10.0.0.254"));
  }
  CHECK(Subnet::parse("10.0.0.7/32").hosts() == std::vector<std::string>{"10.0.0.7"});
  check_refuses([] { read_text("[discover]\nsubnet = '10.0.0.0/8'"); }, {"line 2", "/20"});
  check_refuses([] { read_text("[discover]\nsubnet = '10.0.0.256/24'"); }, {"line 2", "IPv4"});
  check_refuses([] { read_text("[discover]\nssh_hosts = ['-v']"); }, {"line 2", "ssh_hosts"});
  check_refuses([] { read_text(one_node + "ssh = '-p 22 a'"); }, {"ssh", "config"});
}

TEST_CASE("a bad line is refused with its file, line, key and value") {
  const auto refuses = [](const std::string& line, std::string_view cause) {
    check_refuses([&] { read_text(one_node + line); }, {"c.toml, line 3", cause});
  };
  refuses("max_ram = 4", "did you mean 'max_ram_gb'");
  refuses("devcie = 'cpu'", "did you mean 'device'");
  refuses("context = 8", "belongs in the 'placement.objective' table");
  refuses("colour = 8", "the keys here are addr");
  refuses("[nodes]", "did you mean 'node'");
  refuses("max_ram_gb = '4 GB'", "max_ram_gb = \"4 GB\": expected a number");
  refuses("max_ram_gb = -1", "max_ram_gb = -1");
  refuses("max_ram_gb = nan", "expected a number");
  refuses("threads = 1.5", "threads = 1.5");
  refuses("threads = 1e300", "whole number");
  refuses("threads = true", "threads = true");
  refuses("device = 'quantum'", "'quantum' is not a device");
  refuses("precision = 'f8e4'", "f8e4");
  refuses("role = 'spare'", "active, standby, draining");
  refuses("layers = '5:5'", "\"5:5\"");
  refuses("layers = '0-12'", "\"0-12\"");
  refuses("layers = [0, 12]", "text in quotes");
  refuses("standby_for = 'a:1'", "role = \"standby\"");
  refuses("[node.assume]\ngflops = 1", "ram_gb");
  refuses("[[node]]\nthreads = 1", "addr");
  refuses("device = cuda", "device = cuda");
  refuses("a" + std::string(5000, '.'), "dots");
  check_refuses([] { read_text("[node]\naddr = 'a:1'"); }, {"line 1", "[[node]]"});
  check_refuses([] { read_text("model = 'm'"); }, {"no [[node]]"});
}

TEST_CASE("addresses must be valid and distinct, and a standby must back an active node") {
  const auto second = [](const std::string& lines) { read_text(one_node + "[[node]]\n" + lines); };
  check_refuses([&] { second("addr = 'b:70000'"); }, {"line 4", "70000"});
  check_refuses([&] { second("addr = 'A:1'"); }, {"line 4", "duplicate", "line 1"});
  const std::string standby = "addr = 'b:1'\nrole = 'standby'\nstandby_for = ";
  check_refuses([&] { second(standby + "'c:1'"); }, {"line 6", "c:1", "a:1, b:1"});
  check_refuses([&] { second(standby + "'b:1'"); }, {"line 6", "itself"});
  check_refuses([&] { second(standby + "'c:1'\n[[node]]\naddr = 'c:1'\nrole = 'standby'"); },
                {"line 6", "standby too"});
}

}  // namespace
}  // namespace baton::testing
