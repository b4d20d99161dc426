#include "planner/group_model.hpp"

#include <cmath>
#include <limits>
#include <set>

#include "planner/roofline.hpp"

namespace baton {
namespace {

// Speeds that are measured closer than this may be equal, and uneven shares would then cost time.
constexpr double alike = 1.2;
constexpr int blends = 8;  // steps from shares by speed to shares by memory

void slow_down(DeviceCaps& device, double left) {
  device.gflops *= left;
  device.memory_bytes_per_second *= left;
  for (auto& [kernel, seconds] : device.kernel_times) seconds /= left;
}

Host in_company(Host host, std::span<const std::size_t> members, std::span<const Host> hosts) {
  int neighbours = 0;
  std::multiset<std::string> cards;
  for (const std::size_t member : members) {
    neighbours += hosts[member].machine == host.machine ? 1 : 0;
    for (const Host::Gpu& gpu : hosts[member].gpus) cards.insert(card_of(hosts[member], gpu.caps));
  }
  if (neighbours > 1) slow_down(host.cpu, host.speed_in_company);
  for (Host::Gpu& gpu : host.gpus) slow_down(gpu.caps, 1.0 / cards.count(card_of(host, gpu.caps)));
  return host;
}

std::vector<double> as_shares(std::vector<double> amounts) {
  const double total = std::reduce(amounts.begin(), amounts.end());
  for (double& amount : amounts) amount = total > 0 ? amount / total : 1.0 / amounts.size();
  return amounts;
}

std::vector<double> levelled(std::vector<double> speeds) {
  std::set<double, std::greater<>> levels;
  for (const double speed : std::set<double, std::greater<>>(speeds.begin(), speeds.end())) {
    if (levels.empty() || speed * alike < *levels.rbegin()) levels.insert(speed);
  }
  for (double& speed : speeds) speed = *std::prev(levels.upper_bound(speed));
  return speeds;
}

// By speed first, which wins a tie.
std::vector<std::vector<int>> weightings(std::span<const Host> hosts, const ModelCost& model,
                                         const Workload& workload) {
  const Bytes overhead = scratch_for(model, workload).process;
  std::vector<double> speeds;
  std::vector<double> rooms;
  for (const Host& host : hosts) {
    speeds.push_back(1 / layers_seconds(host, model, workload));
    Bytes room = host.gpu_only || host.has_unified_gpu() ? 0 : host.ram_budget;
    for (const Host::Gpu& gpu : host.gpus) room += gpu.budget;
    rooms.push_back(room - std::min(room, overhead));
  }
  speeds = as_shares(levelled(std::move(speeds)));
  rooms = as_shares(std::move(rooms));
  std::vector<std::vector<int>> all;
  for (int blend = 0; blend <= blends; ++blend) {
    std::vector<int> weights(hosts.size());
    std::ranges::transform(speeds, rooms, weights.begin(), [&](double speed, double room) {
      const double share = std::lerp(speed, room, 1.0 * blend / blends);
      return std::max(1, static_cast<int>(std::lround(Share::most_weight * share)));
    });
    if (all.empty() || all.back() != weights) all.push_back(std::move(weights));
  }
  return all;
}

}  // namespace

int sums_in(const LayerCost& layer, int members) {
  return static_cast<int>(std::ranges::count_if(
      layer.parts, [&](const PartCost& part) { return part.units >= members; }));
}

double layers_seconds(const Host& host, const ModelCost& model, const Workload& workload) {
  const DeviceCaps& device = host.gpus.empty() ? host.cpu : host.gpus.front().caps;
  Timing all;
  for (const LayerCost& layer : model.layers)
    all += dense_time(model, layer, device, workload) + expert_time(model, layer, device, workload);
  return all.request(workload);
}

GroupModel::GroupModel(std::vector<std::size_t> members, std::span<const Host> hosts,
                       std::span<const std::vector<std::size_t>> backed_by, const ModelCost& model,
                       const Links& links, const Workload& workload)
    : model_(model), workload_(workload) {
  for (const std::size_t node : members) hosts_.push_back(in_company(hosts[node], members, hosts));
  for (const std::vector<int>& weights : weightings(hosts_, model, workload)) {
    Division& division = divisions_.emplace_back();
    for (Share share{weights}; share.member < share.members(); ++share.member) {
      const std::size_t node = members[share.member];
      division.members.emplace_back(node, hosts_[share.member], model, share, workload);
      for (const std::size_t standby : backed_by[node])
        division.standbys.emplace_back(standby, hosts[standby], model, share, workload);
    }
  }
  price_exchanges(members, links);
}

void GroupModel::price_exchanges(std::span<const std::size_t> members, const Links& links) {
  const auto size = static_cast<int>(members.size());
  const bool has_gpu =
      std::ranges::any_of(hosts_, [](const Host& one) { return !one.gpus.empty(); });
  const Timing sum = links.to_sum(members);
  const Timing each = has_gpu ? sum + 2 * device_copy_time(model_, workload_) : sum;
  for (const LayerCost& layer : model_.layers) sums_.add(sums_in(layer, size) * each);

  const LinkCaps worst = links.among(members);
  const double per_value = sizeof(float) / worst.bytes_per_second;
  const Timing delay{worst.delay_seconds, worst.delay_seconds};
  embedding_sum_ = model_.tables.units >= size ? delay + sum : delay;
  const double per_token = (size - 1) * model_.hop_width * per_value;
  relay_ = delay + per_token * Timing{1.0 * workload_.decode_batch, 1.0 * workload_.prompt_tokens};
  const double per_row = model_.vocabulary * per_value * (size - 1) / size;
  if (model_.head_matrix.units >= size)
    logits_ = delay + per_row * Timing{1.0 * workload_.decode_batch, 1};
}

Timing GroupModel::exchange(LayerRange layers) const {
  const Timing all = sums_(layers.begin, layers.end) +
                     (layers.begin == 0 ? embedding_sum_ : relay_) +
                     (layers.end == model_.layer_count() ? logits_ : Timing{});
  return Timing::rounded(all.decode, all.prefill);
}

std::optional<Fit> GroupModel::fit(const Division& division, LayerRange layers) const {
  Fit slowest;
  for (const Holder& member : division.members) {
    const std::optional<Layout> layout = member.stage.best_layout(layers);
    if (!layout) return std::nullopt;
    slowest = {longer(slowest.time, member.stage.time(*layout)),
               std::max(slowest.fill, member.stage.fill(*layout))};
  }
  for (const Holder& standby : division.standbys) {
    if (!standby.stage.best_layout(layers)) return std::nullopt;
  }
  return Fit{slowest.time + exchange(layers), slowest.fill};
}

std::pair<const GroupModel::Division*, Fit> GroupModel::best(LayerRange layers) const {
  std::pair<const Division*, Fit> best;
  for (const Division& division : divisions_) {
    const std::optional<Fit> found = fit(division, layers);
    // Small gains are rounding, and do not outweigh what the measured speeds ask for.
    constexpr double least_gain = 1.02;
    if (found && (best.first == nullptr || least_gain * found->time.request(workload_) <
                                               best.second.time.request(workload_)))
      best = {&division, *found};
  }
  return best;
}

std::optional<Fit> GroupModel::fit(LayerRange layers) const {
  const auto [division, found] = best(layers);
  return division != nullptr ? std::optional(found) : std::nullopt;
}

std::vector<Stage> GroupModel::describe(LayerRange layers) const {
  std::vector<Stage> stages;
  const Division* division = best(layers).first;
  if (division == nullptr) return stages;
  for (const Holder& member : division->members) {
    Stage& stage = stages.emplace_back(member.stage.describe(*member.stage.best_layout(layers)));
    stage.node = member.node;
    stage.join(member.share, exchange(layers));
  }
  return stages;
}

std::vector<Need> GroupModel::needs(LayerRange layers) const {
  std::vector<Need> closest;
  Bytes least_shortfall = std::numeric_limits<Bytes>::max();
  for (const Division& division : divisions_) {
    std::vector<Need> all;
    Bytes shortfall = 0;
    for (const auto* holders : {&division.members, &division.standbys}) {
      for (const Holder& holder : *holders)
        shortfall += all.emplace_back(Need{holder.node, holder.stage.least_demand(layers)})
                         .demand.shortfall();
    }
    if (shortfall < least_shortfall) closest = std::move(all);
    least_shortfall = std::min(least_shortfall, shortfall);
  }
  return closest;
}

}  // namespace baton
