#include "planner/cluster_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "base/text.hpp"
#include "planner/blocks.hpp"
#include "planner/device_choice.hpp"
#include "planner/requantise.hpp"
#include "planner/share.hpp"
#include "planner/toml_section.hpp"

namespace baton {
namespace {

constexpr std::size_t max_nodes = 4096;
constexpr std::int64_t max_seed = std::numeric_limits<std::int64_t>::max();
constexpr double min_rate = 0.001;
constexpr double max_rate = 1e9;

const std::vector<TomlSection::Keys> schema{
    {"",
     {"model", "seq", "gen", "rng_seed", "reserve_ram_gb", "experts_used", "failure_timeout_secs",
      "placement", "node", "discover"}},
    {"placement", {"policy", "groups", "nccl", "objective"}},
    {"placement.objective",
     {"optimize", "context", "streams", "kv_dtype", "kv_bytes_per_layer_token", "on_unknown_kv",
      "hop_secs", "precision_ladder"}},
    {"node",
     {"addr", "ssh", "ckpt_dir", "device", "precision", "kv_cache", "rng_seed", "max_ram_gb",
      "cache_gb", "layers", "role", "standby_for", "threads", "group", "phase", "assume"}},
    {"node.assume",
     {"ram_gb", "gflops", "memory_gb_per_s", "disk_mb_per_s", "disk_free_gb", "link_mbit_per_s",
      "link_delay_ms", "gpu"}},
    {"node.assume.gpu", {"vram_gb", "gflops", "memory_gb_per_s"}},
    {"discover", {"ssh_hosts", "subnet", "port", "ckpt_dir", "device", "precision", "timeout_ms"}},
};

// `names` are in the order of the enumeration.
template <typename Enum>
std::optional<Enum> choose(const TomlSection& section, std::string_view key,
                           const std::vector<std::string_view>& names) {
  const auto place = section.choice(key, names);
  return place ? std::optional(static_cast<Enum>(*place)) : std::nullopt;
}

std::optional<Bytes> gigabytes(const TomlSection& section, std::string_view key) {
  const auto value = section.number(key, 0, 1e6);
  return value ? std::optional<Bytes>(std::llround(*value * gigabyte)) : std::nullopt;
}

// The same setting on many nodes gets one line.
void note(Cluster& cluster, const std::string& text) {
  if (!std::ranges::contains(cluster.notes, text)) cluster.notes.push_back(text);
}

// Takes rlx-distributed's names, among them any small float such as f8e4m3.
std::string parse_precision(std::string_view written) {
  constexpr auto names =
      std::to_array<std::string_view>({"f32", "f16", "bf16", "f64", "f8", "mixed", "fp8", "fp8e5m2",
                                       "mxfp8", "mxfp4", "nvfp4", "int8", "q8_0"});
  std::string name = lower_case(trim(written));
  std::string shape = name;
  std::ranges::replace_if(shape, [](unsigned char c) { return std::isdigit(c) != 0; }, '0');
  shape.erase(std::ranges::unique(shape).begin(), shape.end());
  if (shape == "f0e0m0" || std::ranges::contains(names, name)) return name;
  throw InputError("expected f32, f16 or bf16");
}

LayerRange parse_layers(std::string_view text) {
  const std::vector<std::string_view> ends = split(text, ':');
  const auto begin = parse_number<int>(trim(ends.front()));
  const auto end = parse_number<int>(trim(ends.back()));
  if (ends.size() != 2 || !begin || !end || *begin < 0 || *end <= *begin || *end > max_layers) {
    throw InputError(R"(expected "a:b" with 0 <= a < b <= {}; "0:12" is layers 0 to 11)",
                     max_layers);
  }
  return {*begin, *end};
}

void read_objective(Cluster& cluster, const TomlSection& section) {
  Workload& workload = cluster.workload;
  cluster.optimize = choose<Objective>(section, "optimize", {"latency", "throughput", "memory"});
  cluster.default_context = !section.has("context");
  workload.context = section.integer("context", 1, max_context).value_or(workload.context);
  cluster.default_streams = !section.has("streams");
  const auto most_streams =
      std::min<std::int64_t>(max_streams, max_cached_tokens / workload.context);
  workload.streams = section.integer("streams", 1, most_streams).value_or(workload.streams);
  cluster.hop_seconds = section.number("hop_secs", 0, 60);
  cluster.cache_bytes_per_layer_token = section.integer("kv_bytes_per_layer_token", 0, 1 << 24);
  cluster.on_unknown_cache =
      choose<OnUnknownCache>(section, "on_unknown_kv", {"fail", "assume", "ignore"})
          .value_or(OnUnknownCache::fail);

  const std::vector<std::string_view> cache_types{"f32", "f16", "bf16", "q8_0", "f8", "fp8"};
  if (const auto place = section.choice("kv_dtype", cache_types)) {
    const std::string_view name = cache_types[*place];
    workload.cache_type = TensorType::parse(name.ends_with('8') ? "q8_0" : name);
    if (name.ends_with('8')) note(cluster, fmt::format("kv_dtype \"{}\" is kept as q8_0", name));
  }
  for (const std::string& name : section.texts("precision_ladder")) {
    if (const auto type = ladder_type(name)) {
      cluster.precision_ladder.push_back(*type);
    } else {
      note(cluster,
           fmt::format("precision_ladder skips {:.40?}, to which baton cannot convert", name));
    }
  }
}

DeviceCaps read_assumed_device(const TomlSection& section, DeviceCaps device) {
  device.description = "assumed";
  device.gflops = section.number("gflops", min_rate, max_rate).value_or(device.gflops);
  if (const auto rate = section.number("memory_gb_per_s", min_rate, max_rate)) {
    device.memory_bytes_per_second = *rate * gigabyte;
  }
  return device;
}

void read_assumed(Node& node, const TomlSection& section) {
  const auto ram = gigabytes(section, "ram_gb");
  if (!ram) section.refuse("ram_gb", "[node.assume] needs ram_gb");
  NodeCaps& caps = node.assumed.emplace(NodeCaps{.ram_available_bytes = *ram, .assumed = true});
  caps.devices.push_back(read_assumed_device(section, {.name = "cpu",
                                                       .free_bytes = *ram,
                                                       .shares_ram = true,
                                                       .gflops = 200,
                                                       .memory_bytes_per_second = 30e9}));

  // Assumed GPUs are of whichever back end the node asks for.
  const std::vector<std::string> asked = DeviceChoice::parse(node.device).gpus;
  const bool named = !asked.empty() && asked.front() != "gpu";
  const std::string back_end(named ? split(asked.front(), ':').front() : "cuda");
  const auto name_of = [&](std::size_t place) {
    const bool is_served = place < asked.size() && is_rpc_device(asked[place]);
    return is_served ? asked[place]
                     : fmt::format("{}:{}", back_end == "rpc" ? "gpu" : back_end, place);
  };
  for (const TomlSection& gpu : section.tables("gpu")) {
    const auto vram = gigabytes(gpu, "vram_gb");
    if (!vram) gpu.refuse("vram_gb", "[[node.assume.gpu]] needs vram_gb");
    caps.devices.push_back(read_assumed_device(gpu, {.name = name_of(caps.devices.size() - 1),
                                                     .free_bytes = *vram,
                                                     .gflops = 10'000,
                                                     .memory_bytes_per_second = 300e9}));
  }

  const auto disk_rate = section.number("disk_mb_per_s", 0, max_rate);
  const auto disk_free = gigabytes(section, "disk_free_gb");
  caps.disk_bytes_per_second = disk_rate.value_or(0) * megabyte;
  caps.disk_free_bytes = disk_rate == 0.0 ? 0 : disk_free.value_or(0);
  caps.has_checkpoint = disk_rate > 0.0 && !disk_free;
  if (const auto rate = section.number("link_mbit_per_s", min_rate, max_rate)) {
    node.link_bytes_per_second = *rate * megabyte / 8;
  }
  if (const auto delay = section.number("link_delay_ms", 0, 60'000)) {
    node.link_delay_seconds = *delay / 1000;
  }
}

HopPrecision read_hop_precision(Cluster& cluster, const TomlSection& section) {
  const std::string name = section.parsed("precision", parse_precision).value_or("f32");
  if (name == "f16") return HopPrecision::f16;
  if (name == "bf16") return HopPrecision::bf16;
  if (name != "f32") {
    note(cluster, fmt::format("precision \"{}\" has no effect: hidden states travel as f32", name));
  }
  return HopPrecision::f32;
}

void note_idle_node_keys(Cluster& cluster, const TomlSection& section) {
  if (section.integer("rng_seed", 0, max_seed)) {
    note(cluster, "a node's rng_seed has no effect: sampling uses the top-level one");
  }
  if (section.choice("kv_cache", {"device", "host", "none"}).value_or(0) != 0) {
    note(cluster, "kv_cache has no effect: each layer's cache stays on that layer's device");
  }
}

void read_group(Cluster& cluster, Node& node, const TomlSection& section) {
  if (!section.has("group")) return;
  node.group = trim(section.label("group"));
  if (node.group.empty() ||
      std::ranges::any_of(node.group, [](unsigned char c) { return c < ' '; }))
    section.refuse("group", R"(expected a name such as "a", or a number)");
  if (node.drives_rpc())
    section.refuse("group", "a node that drives an RPC server cannot be in one");
  if (node.role != NodeRole::standby) return;
  note(cluster, "a standby's group has no effect: it mirrors the node it backs");
  node.group.clear();
}

// What one member says of `layers` or `phase` holds for all.
void settle_group(Cluster& cluster, std::size_t node, const TomlSection& section) {
  Node& own = cluster.nodes[node];
  if (own.standby_for && own.drives_rpc() &&
      !cluster.nodes[cluster.index_of(*own.standby_for)].group.empty())
    section.refuse("standby_for", "a node that drives an RPC server cannot back a group's member");
  if (own.group.empty()) return;
  int size = 0;
  for (Node& other : cluster.nodes) {
    if (other.group != own.group) continue;
    const std::string name = other.address.text();
    if (++size > max_group_size)
      section.refuse("group", fmt::format("a group may have at most {} nodes", max_group_size));
    if (own.layers && other.layers && own.layers != other.layers)
      section.refuse("layers", fmt::format("{} is in its group, and has others", name));
    if (own.phase != Phase::unset && other.phase != Phase::unset && own.phase != other.phase)
      section.refuse("phase", fmt::format("{} is in its group, and has the other", name));
    if (own.layers) other.layers = own.layers;
    if (own.phase != Phase::unset) other.phase = own.phase;
  }
}

Node read_node(Cluster& cluster, const TomlSection& section) {
  const auto address = section.parsed("addr", Address::parse);
  if (!address) section.refuse("addr", R"([[node]] needs addr, such as "10.0.0.5:9100")");
  section.parsed("device", DeviceChoice::parse);
  Node node{.address = *address,
            .ckpt_dir = section.text("ckpt_dir").value_or(""),
            .device = section.text("device").value_or(""),
            .precision = read_hop_precision(cluster, section),
            .threads = section.integer("threads", 1, max_threads),
            .max_ram = gigabytes(section, "max_ram_gb"),
            .cache_quota = gigabytes(section, "cache_gb"),
            .layers = section.parsed("layers", parse_layers),
            .role = choose<NodeRole>(section, "role", {"active", "standby", "draining"})
                        .value_or(NodeRole::active),
            .standby_for = section.parsed("standby_for", Address::parse)};
  node.ssh = section.parsed("ssh", parse_ssh_host).value_or("");
  if (node.cache_quota == Bytes{0}) section.refuse("cache_gb", "it must be above 0");
  if (node.standby_for && node.role == NodeRole::active) {
    section.refuse("standby_for", R"(this needs role = "standby")");
  }
  if (node.role == NodeRole::standby && node.layers) {
    note(cluster, "a standby's layers have no effect: it mirrors the node it backs");
    node.layers.reset();
  }
  read_group(cluster, node, section);
  if (const auto phase = section.choice("phase", {"prefill", "decode"}))
    node.phase = *phase == 0 ? Phase::prefill : Phase::decode;
  if (const auto assumed = section.table("assume")) read_assumed(node, *assumed);
  note_idle_node_keys(cluster, section);
  return node;
}

void read_nodes(Cluster& cluster, const TomlSection& top) {
  const std::vector<TomlSection> sections = top.tables("node");
  if (sections.size() > max_nodes) {
    top.refuse("node", fmt::format("a cluster may have at most {} nodes", max_nodes));
  }
  std::map<Address, int> lines;
  for (const TomlSection& section : sections) {
    cluster.nodes.push_back(read_node(cluster, section));
    const auto [first, added] = lines.emplace(cluster.nodes.back().address, section.line());
    if (!added) {
      section.refuse("addr", fmt::format("a duplicate of the node on line {}", first->second));
    }
  }
  for (std::size_t i = 0; i < sections.size(); ++i) {
    sections[i].parsed("standby_for", [&](const std::string&) {
      const std::size_t backed = cluster.index_of(*cluster.nodes[i].standby_for);
      if (backed == i) throw InputError("a node cannot back itself");
      if (cluster.nodes[backed].role == NodeRole::standby)
        throw InputError("that is a standby too");
      return backed;
    });
    settle_group(cluster, i, sections[i]);
  }
}

void read_discovery(Cluster& cluster, const TomlSection& section) {
  Discovery& discovery = cluster.discovery;
  discovery.ssh_hosts = section.texts("ssh_hosts");
  try {
    for (std::string& host : discovery.ssh_hosts) host = parse_ssh_host(host);
  } catch (const InputError& error) {
    section.refuse("ssh_hosts", error.what());
  }
  if (discovery.ssh_hosts.size() > max_nodes)
    section.refuse("ssh_hosts", fmt::format("there may be at most {}", max_nodes));
  discovery.subnet = section.parsed("subnet", Subnet::parse);
  discovery.port = section.integer("port", 1, 65535);
  if (const auto timeout = section.integer("timeout_ms", 0, 3'600'000); timeout > 0)
    discovery.timeout = std::chrono::milliseconds(*timeout);
  section.parsed("device", DeviceChoice::parse);
  discovery.pattern = {.ckpt_dir = section.text("ckpt_dir").value_or(""),
                       .device = section.text("device").value_or(""),
                       .precision = read_hop_precision(cluster, section)};
}

}  // namespace

std::string parse_ssh_host(std::string_view text) {
  const std::string_view host = trim(text);
  if (host.empty() || host.starts_with('-') ||
      std::ranges::any_of(host, [](unsigned char c) { return c < ' '; }))
    throw InputError(R"(expected a host such as "me@laptop"; options belong in ~/.ssh/config)");
  return std::string(host);
}

Cluster read_cluster_file(const std::filesystem::path& path, NodeList nodes) {
  const TomlSection top = TomlSection::read(path, schema);
  Cluster cluster{.model = top.text("model").value_or(""),
                  .file = path,
                  .folder = path.parent_path(),
                  .rng_seed = top.integer("rng_seed", 0, max_seed),
                  .experts_used = top.integer("experts_used", 1, 1 << 16),
                  .default_context = true,
                  .default_streams = true,
                  .reserve_ram = gigabytes(top, "reserve_ram_gb")};
  if (const auto timeout = top.number("failure_timeout_secs", least_failure_timeout.count(),
                                      most_failure_timeout.count())) {
    cluster.failure_timeout = Seconds(*timeout);
  }
  Workload& workload = cluster.workload;
  workload.prompt_tokens = top.integer("seq", 1, max_context).value_or(workload.prompt_tokens);
  workload.reply_tokens = top.integer("gen", 0, max_context).value_or(workload.reply_tokens);

  if (const auto placement = top.table("placement")) {
    cluster.policy =
        choose<Policy>(*placement, "policy", {"auto", "ram_balanced", "throughput", "manual"})
            .value_or(Policy::automatic);
    cluster.forms_groups = placement->choice("groups", {"auto", "named"}).value_or(0) == 0;
    cluster.nccl_between_machines = placement->choice("nccl", {"local", "network"}) == 1;
    if (const auto objective = placement->table("objective")) read_objective(cluster, *objective);
  }
  if (const auto discover = top.table("discover")) read_discovery(cluster, *discover);
  read_nodes(cluster, top);
  if (cluster.nodes.empty() && !top.has("discover") && nodes == NodeList::required)
    top.refuse("node", "there is no [[node]]");
  return cluster;
}

}  // namespace baton
