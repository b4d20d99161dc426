#include "planner/groupings.hpp"

#include <fmt/ranges.h>

#include <set>

#include "planner/sort_by.hpp"
#include "planner/wording.hpp"

namespace baton {
namespace {

constexpr std::size_t most_for_every_way = 5;
constexpr std::size_t most_candidates = 64;
constexpr std::array<std::size_t, 6> usual_sizes{2, 3, 4, 6, 8, 16};

using Group = std::vector<std::size_t>;
using Grouping = std::set<Group>;

class Grouper {
 public:
  Grouper(const Situation& situation, double layer_seconds)
      : situation_(situation), layer_seconds_(layer_seconds) {
    for (const std::size_t node : situation.candidates) {
      const Node& settings = situation.cluster.nodes[node];
      const auto drives_rpc = [&](std::size_t one) {
        return situation.cluster.nodes[one].drives_rpc();
      };
      if (settings.layers || !settings.group.empty() || drives_rpc(node) ||
          std::ranges::any_of(situation.backed_by[node], drives_rpc))
        continue;
      free_.push_back(node);
      seconds_[node] = layers_seconds(situation.hosts[node], situation.model, situation.workload);
    }
  }

  std::set<Grouping> all() && {
    if (free_.size() <= most_for_every_way) {
      extend({}, 0);
    } else {
      sort_by(free_, [&](std::size_t node) { return seconds_.at(node); });
      for (const std::size_t size : usual_sizes) gather(size);
    }
    return std::move(found_);
  }

 private:
  // Whether its collectives take less than the most that it could save.
  bool is_promising(const Group& group) const {
    const auto& [links, model] = std::tie(situation_.links, situation_.model);
    const auto size = static_cast<int>(group.size());
    double alone = layer_seconds_ * model.layer_count();
    for (const std::size_t node : group) {
      alone = std::max(alone, seconds_.at(node));
      const auto is_known = [&](std::size_t other) {
        return other == node || links.is_known(node, other);
      };
      if (!std::ranges::all_of(group, is_known)) return false;
    }
    int sums = 0;
    for (const LayerCost& layer : model.layers) sums += sums_in(layer, size);
    return sums > 0 && links.among(group).bytes_per_second > 0 &&
           sums * links.to_sum(group).request(situation_.workload) < alone * (size - 1) / size;
  }

  void keep(std::vector<Group> groups) {
    std::erase_if(groups, [](const Group& group) { return group.size() < 2; });
    for (Group& group : groups) std::ranges::sort(group);
    if (!groups.empty() &&
        std::ranges::all_of(groups, [&](auto& one) { return is_promising(one); }))
      found_.emplace(groups.begin(), groups.end());
  }

  // Puts each further node in each of the groups so far, and in one of its own.
  void extend(std::vector<Group> groups, std::size_t placed) {
    if (placed == free_.size()) return keep(std::move(groups));
    for (std::size_t place = 0; place <= groups.size(); ++place) {
      std::vector<Group> more = groups;
      (place < groups.size() ? more[place] : more.emplace_back()).push_back(free_[placed]);
      extend(std::move(more), placed + 1);
    }
  }

  // The fastest node that is left takes the fastest others with which it is promising. Both the
  // first group alone and all of them are kept.
  void gather(std::size_t size) {
    std::vector<Group> groups;
    for (std::vector<std::size_t> left = free_; !left.empty();) {
      Group group;
      for (auto node = left.begin(); node != left.end() && group.size() < size;) {
        group.push_back(*node);
        const bool joins = group.size() == 1 || is_promising(group);
        if (!joins) group.pop_back();
        node = joins ? left.erase(node) : node + 1;
      }
      if (group.size() > 1) groups.push_back(std::move(group));
    }
    if (!groups.empty()) keep({groups.front()});
    keep(std::move(groups));
  }

  const Situation& situation_;
  double layer_seconds_;
  std::vector<std::size_t> free_;
  std::map<std::size_t, double> seconds_;  // by node, for all layers
  std::set<Grouping> found_;
};

}  // namespace

std::vector<Cluster> groupings_to_try(const Situation& situation, double layer_seconds) {
  std::vector<Cluster> clusters;
  if (situation.candidates.size() > most_candidates) return clusters;
  for (const Grouping& grouping : Grouper(situation, layer_seconds).all()) {
    Cluster& cluster = clusters.emplace_back(situation.cluster);
    for (const Group& group : grouping) {
      // No file can give a name with a control character.
      for (const std::size_t node : group)
        cluster.nodes[node].group = fmt::format("\t{}", group[0]);
    }
  }
  return clusters;
}

void note_whole_parts(Plan& plan, const ModelCost& model) {
  for (const std::span<const Stage> crew : crews_of(plan.stages)) {
    const Stage& leader = crew.front();
    if (leader.share.is_whole()) continue;
    std::map<std::string_view, std::size_t> layers;  // by what stays whole in them
    for (int number = leader.layers.begin; number < leader.layers.end; ++number) {
      const LayerCost& layer = model.layers[number];
      const auto is_whole = [&](Part part) {
        return !leader.share.divides(layer.part(part).units);
      };
      if (is_whole(Part::heads))
        ++layers[layer.cache.kind == CacheKind::recurrent ? "the recurrence" : "attention"];
      if (is_whole(layer.expert_bytes > 0 ? Part::experts : Part::columns))
        ++layers["the feed-forward network"];
      if (layer.cache.kind == CacheKind::latent) ++layers["the latent cache"];
    }
    std::vector<std::string> parts;
    parts.reserve(layers.size());
    for (const auto& [what, count] : layers)
      parts.push_back(fmt::format("{} of {}", what, counted(count, "layer")));
    if (parts.empty()) continue;
    plan.notes.push_back(
        fmt::format("the group of {} cannot divide {}, so each member has it whole",
                    leader.address.text(), fmt::join(parts, " or ")));
  }
}

}  // namespace baton
