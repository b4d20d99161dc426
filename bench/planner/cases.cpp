#include "bench/planner/cases.hpp"

#include <array>
#include <random>

#include "planner/glm_flash_index.hpp"

namespace baton::bench {
namespace {

constexpr double q4_bytes = 0.6;  // a weight, in Q4_K_M
constexpr double gibibyte = 1.073741824;

// The standard distributions differ between libraries.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}
  int below(std::size_t count) { return static_cast<int>(engine_() % count); }
  double between(double low, double high) { return low + (high - low) * engine_() / 0x1p32; }
  double around(double middle, double share) { return middle * between(1 - share, 1 + share); }

 private:
  std::mt19937 engine_;
};

// Grouped attention with 1,024 keys a token. With `experts`, 8 of them are used.
ModelCost transformer(int layers, int width, int hidden, int vocabulary, double weight_bytes,
                      int experts = 0) {
  const auto bytes = [&](double weights) { return static_cast<Bytes>(weights * weight_bytes); };
  const double attention = 2.0 * width * (width + 1024);
  const double feed_forward = 3.0 * width * hidden;
  const double dense = attention + (experts > 0 ? 0 : feed_forward);
  const LayerCost layer{.dense_bytes = bytes(dense),
                        .expert_bytes = bytes(experts * feed_forward),
                        .active_fraction = experts > 0 ? 8.0 / experts : 0,
                        .dense_flops = 2 * dense,
                        .expert_flops = experts > 0 ? 16 * feed_forward : 0,
                        .cache = {CacheKind::full, 1024, 1024}};
  return {.layers = std::vector(layers, layer),
          .embedding_bytes = bytes(1.0 * width * vocabulary),
          .head_bytes = bytes(1.0 * width * vocabulary),
          .head_flops = 2.0 * width * vocabulary,
          .width = width,
          .hop_width = width,
          .widest_activation = experts > 0 ? 8 * hidden : hidden,
          .vocabulary = vocabulary,
          .experts = experts,
          .experts_used = experts > 0 ? 8 : 0};
}

ModelCost llama_70b(double weight_bytes) {
  return transformer(80, 8192, 28672, 32000, weight_bytes);
}
ModelCost qwen_32b() { return transformer(64, 5120, 27648, 152064, q4_bytes); }
ModelCost experts_200b() { return transformer(80, 4096, 1536, 152064, q4_bytes, 128); }

// Memory in GB, rates in GB/s, and arithmetic in GFLOP/s.
struct Machine {
  double ram, cpu_rate, cpu_gflops, disk_rate;
  double vram = 0, gpu_rate = 0, gpu_gflops = 0;  // with a rate and no VRAM, memory is unified
};

void add(Case& to, const Machine& machine, const std::string& device = "") {
  const auto bytes = [](double gigabytes) { return static_cast<Bytes>(gigabytes * gigabyte); };
  NodeCaps caps{.ram_available_bytes = bytes(machine.ram),
                .devices = {{.name = "cpu",
                             .shares_ram = true,
                             .gflops = machine.cpu_gflops,
                             .memory_bytes_per_second = machine.cpu_rate * 1e9}},
                .disk_free_bytes = 200 * gigabyte,
                .disk_bytes_per_second = machine.disk_rate * 1e9};
  if (machine.gpu_rate > 0) {
    const bool unified = machine.vram == 0;
    caps.devices.push_back({.name = unified ? "metal:0" : "cuda:0",
                            .free_bytes = bytes(unified ? 0.75 * machine.ram : machine.vram),
                            .shares_ram = unified,
                            .gflops = machine.gpu_gflops,
                            .memory_bytes_per_second = machine.gpu_rate * 1e9});
  }
  to.cluster.nodes.push_back(
      {.address = {"n" + std::to_string(to.caps.size()), 1}, .device = device});
  to.caps.push_back(std::move(caps));
}

template <typename Between>
void connect(Case& to, Between between) {
  for (std::size_t a = 0; a < to.caps.size(); ++a) {
    for (std::size_t b = 0; b < to.caps.size(); ++b) to.caps[a].links.push_back(between(a, b));
  }
}

// Helix's links: within a zone, and across zones.
void connect_zones(Case& to, const std::vector<int>& zones, Dice& dice) {
  connect(to, [&](std::size_t a, std::size_t b) {
    return zones[a] == zones[b] ? LinkCaps{1e-3, dice.around(1.25e9, 0.1)}
                                : LinkCaps{dice.around(50e-3, 0.2), dice.around(12.5e6, 0.2)};
  });
}

// Each one's bandwidth reproduces Helix's published time for a layer of 1.71 GB.
Machine server(double vram, double layer_ms, double tflops) {
  return {64, 50, 1000, 2, vram, 1711 / layer_ms, tflops * 1e3};
}

Case helix(const std::string& name, const std::vector<std::pair<int, Machine>>& groups) {
  Case result{name, llama_70b(2)};
  for (const auto& [count, machine] : groups) {
    for (int i = 0; i < count; ++i) add(result, machine, "cuda");
  }
  return result;
}

Case prima(const std::string& name, ModelCost model) {
  Case result{name, std::move(model), {.reserve_ram = 0}};
  add(result, {2.4 * gibibyte, 50, 300, 0.72, 0, 60, 2000});
  add(result, {4.1 * gibibyte, 40, 500, 2.98, 8 * gibibyte, 400, 20000});
  add(result, {9.7 * gibibyte, 50, 900, 3.17, 11 * gibibyte, 550, 25000});
  add(result, {1.9 * gibibyte, 20, 80, 1.37});
  connect(result, [](std::size_t, std::size_t) { return LinkCaps{3e-3, 50e6}; });
  return result;
}

constexpr std::array<Machine, 10> catalogue{{
    {8, 10, 50, 0.1},                    // a single-board computer
    {16, 30, 250, 1.5},                  // a thin laptop
    {32, 50, 600, 3},                    // a desktop
    {128, 120, 1500, 3},                 // a CPU server
    {16, 50, 300, 2.5, 0, 90, 3000},     // a laptop with unified memory
    {64, 100, 700, 5, 0, 350, 12000},    // a workstation with unified memory
    {16, 40, 400, 3, 8, 250, 12000},     // a gaming laptop
    {32, 45, 600, 3, 12, 330, 20000},    // a gaming desktop
    {64, 60, 900, 5, 24, 850, 60000},    // a GPU workstation
    {32, 25, 250, 0.5, 11, 420, 10000},  // an old GPU desktop
}};

Machine varied(Machine machine, Dice& dice) {
  machine.ram *= dice.between(0.6, 0.9);
  machine.vram *= dice.between(0.85, 1);
  for (double* rate : {&machine.cpu_rate, &machine.cpu_gflops, &machine.disk_rate,
                       &machine.gpu_rate, &machine.gpu_gflops}) {
    *rate = dice.around(*rate, 0.2);
  }
  return machine;
}

}  // namespace

std::vector<Case> published_cases() {
  const Machine a100 = server(40, 1.4, 150);
  const Machine l4 = server(24, 6.9, 60);
  const Machine t4 = server(16, 7.1, 30);
  std::vector<Case> cases{prima("prima.cpp, 8B", transformer(32, 4096, 14336, 128256, q4_bytes)),
                          prima("prima.cpp, 32B", qwen_32b()),
                          prima("prima.cpp, 70B", llama_70b(q4_bytes)),
                          helix("Helix single", {{4, a100}, {8, l4}, {12, t4}}),
                          helix("Helix mixed", {{4, a100},
                                                {6, server(16, 2.3, 60)},
                                                {8, l4},
                                                {4, server(48, 3.6, 120)},
                                                {10, t4},
                                                {6, server(32, 3.8, 60)},
                                                {4, server(64, 2.0, 120)}}),
                          helix("Helix geo", {{4, a100}, {2, l4}, {8, t4}, {6, l4}, {4, t4}})};
  for (const int i : {3, 4})
    connect(cases[i], [](std::size_t, std::size_t) { return LinkCaps{1e-3, 1e9}; });
  std::vector<int> zones(4, 0);
  zones.resize(14, 1);
  zones.resize(24, 2);
  Dice dice(0);
  connect_zones(cases.back(), zones, dice);
  return cases;
}

Case mixed_case(unsigned seed) {
  static const std::array models{transformer(32, 4096, 14336, 128256, q4_bytes), qwen_32b(),
                                 llama_70b(q4_bytes), experts_200b(),
                                 price_model(glm_flash_shaped_index(), {})};
  // 10 Gbit Ethernet, gigabit twice as often, and Wi-Fi. A pair is as slow as its slower end.
  constexpr std::array<LinkCaps, 4> networks{
      {{1e-4, 1.1e9}, {3e-4, 117e6}, {3e-4, 117e6}, {3e-3, 30e6}}};
  Dice dice(seed);
  Case result{"mixed", models[dice.below(models.size())]};
  std::vector<LinkCaps> own;
  for (int left = 2 + dice.below(7); left > 0; --left) {
    add(result, varied(catalogue[dice.below(catalogue.size())], dice));
    own.push_back(networks[dice.below(networks.size())]);
  }
  connect(result, [&](std::size_t a, std::size_t b) {
    return LinkCaps{dice.around(std::max(own[a].delay_seconds, own[b].delay_seconds), 0.1),
                    dice.around(std::min(own[a].bytes_per_second, own[b].bytes_per_second), 0.1)};
  });
  return result;
}

Case scale_case(int nodes, int stages, bool experts, unsigned seed) {
  Dice dice(seed);
  Case result{"scale", experts ? experts_200b() : llama_70b(2)};
  const double share = result.model.checkpoint_bytes() / 1e9 / stages;
  std::vector<int> zones;
  for (int i = 0; i < nodes; ++i) {
    // Memory is scaled so that a typical node has the model's share, with room for cache and
    // scratch.
    Machine machine = varied(catalogue[dice.below(catalogue.size())], dice);
    const double scale = dice.around(1.3 * share + 2, 0.4) / (machine.ram + machine.vram);
    machine.ram *= scale;
    machine.vram *= scale;
    add(result, machine);
    zones.push_back(dice.below(nodes <= 8 ? 2 : nodes <= 64 ? 4 : 10));
  }
  connect_zones(result, zones, dice);
  return result;
}

}  // namespace baton::bench
