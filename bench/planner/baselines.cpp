#include "bench/planner/baselines.hpp"

#include <cmath>
#include <numeric>

namespace baton::bench {
namespace {

Split from_counts(const std::vector<int>& counts) {
  Split split;
  int begin = 0;
  for (std::size_t node = 0; node < counts.size(); ++node) {
    if (counts[node] > 0) split.push_back({node, {begin, begin + counts[node]}});
    begin += counts[node];
  }
  return split;
}

template <typename T>
T sum(const std::vector<T>& values) {
  return std::accumulate(values.begin(), values.end(), T{});
}

// What each node may put weights in: its RAM, its GPU's own memory, or both.
std::vector<double> memories(const Case& of) {
  std::vector<double> bytes;
  for (std::size_t node = 0; node < of.caps.size(); ++node) {
    const DeviceCaps& device = of.caps[node].devices.back();
    const bool gpu_only = of.cluster.nodes[node].device == "cuda";
    bytes.push_back((gpu_only ? 0 : of.caps[node].ram_available_bytes) +
                    (device.shares_ram ? 0 : device.free_bytes));
  }
  return bytes;
}

// Largest remainders, and then one layer at least for each node with any weight.
Split in_proportion(const std::vector<double>& weights, int layers) {
  std::vector<int> counts;
  std::vector<double> remainders;
  for (const double weight : weights) {
    const double share = layers * weight / sum(weights);
    counts.push_back(static_cast<int>(share));
    remainders.push_back(share - counts.back());
  }
  while (sum(counts) < layers) {
    const auto largest = std::ranges::max_element(remainders);
    ++counts[largest - remainders.begin()];
    *largest = -1;
  }
  for (std::size_t node = 0; node < counts.size(); ++node) {
    if (counts[node] > 0 || weights[node] == 0) continue;
    --*std::ranges::max_element(counts);
    counts[node] = 1;
  }
  return from_counts(counts);
}

template <typename Key>
std::size_t last_largest(std::size_t count, Key key) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < count; ++i) {
    if (key(i) >= key(best)) best = i;
  }
  return best;
}

class Rlx {
 public:
  explicit Rlx(const Case& of) : layers_(of.model.layer_count()) {
    const std::size_t count = of.caps.size();
    const int window = (layers_ + count - 1) / count;
    double cache = 0;
    for (int begin = 0; begin < layers_; ++begin) {
      const LayerCost& layer = of.model.layers[begin];
      dense_ += 1.0 * layer.dense_bytes / layers_;
      experts_ += 1.0 * layer.expert_bytes / layers_;
      active_ += layer.expert_bytes * layer.active_fraction / layers_;
      flops_ += (layer.dense_flops + layer.expert_flops) / layers_;
      double here = 0;
      for (int i = begin; i < std::min(layers_, begin + window); ++i) {
        here += of.model.layers[i].cache.bytes(of.cluster.workload);
      }
      cache = std::max(cache, here);
    }
    const std::vector<double> memory = memories(of);
    for (std::size_t i = 0; i < count; ++i) {
      const NodeCaps& caps = of.caps[i];
      const DeviceCaps& primary = caps.devices.back();
      const double budget = primary.name == "metal:0" ? 0.85 * primary.free_bytes : memory[i];
      const double ends =
          (i == 0 ? of.model.embedding_bytes : 0) + (i + 1 == count ? of.model.head_bytes : 0);
      const double usable = std::max(0.0, budget - cache - ends);
      const int resident = usable / (dense_ + experts_);
      const int paged =
          experts_ > 0 ? std::min(usable / dense_, 0.9 * caps.disk_free_bytes / experts_) : 0;
      nodes_.push_back({budget - ends, primary.gflops * 1e9, caps.disk_bytes_per_second,
                        std::max(resident, paged), paged > resident});
    }
  }

  Split split(bool latency) const {
    std::vector<double> weights;
    int left = layers_;
    for (const Member& node : nodes_) {
      weights.push_back(latency ? std::min(left, node.cap) : 1 / seconds(node, 1, node.pages));
      left -= std::min(left, node.cap);
    }
    if (left > 0) return {};
    std::vector<int> counts;
    counts.reserve(nodes_.size());
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      counts.push_back(
          std::min<int>(nodes_[i].cap, std::lround(layers_ * weights[i] / sum(weights))));
    }
    while (sum(counts) < layers_) {
      ++counts[last_largest(counts.size(),
                            [&](std::size_t i) { return nodes_[i].cap - counts[i]; })];
    }
    while (sum(counts) > layers_) {
      --counts[last_largest(counts.size(), [&](std::size_t i) { return counts[i]; })];
    }
    for (std::size_t moves = (layers_ + 1) * counts.size();
         moves > 0 && relieve_slowest(counts, latency);)
      --moves;
    return from_counts(counts);
  }

 private:
  struct Member {
    double room, flops_per_second, disk_bytes_per_second;
    int cap;
    bool pages;
  };

  double seconds(const Member& node, int count, bool paged) const {
    return count *
           (flops_ / node.flops_per_second + (paged ? active_ / node.disk_bytes_per_second : 0));
  }

  double seconds(std::size_t i, int count) const {
    return seconds(nodes_[i], count, experts_ > 0 && count * (dense_ + experts_) > nodes_[i].room);
  }

  std::vector<double> slowest_first(const std::vector<int>& counts) const {
    std::vector<double> times(counts.size());
    for (std::size_t i = 0; i < counts.size(); ++i) times[i] = seconds(i, counts[i]);
    std::ranges::sort(times, std::greater{});
    return times;
  }

  bool relieve_slowest(std::vector<int>& counts, bool latency) const {
    const auto clearly_less = [](double a, double b) { return a < b - 1e-9 * std::max(b, 1e-6); };
    const std::size_t slowest =
        last_largest(counts.size(), [&](std::size_t i) { return seconds(i, counts[i]); });
    std::vector<int> best = counts;
    for (std::size_t to = 0; to < counts.size(); ++to) {
      if (to == slowest || counts[to] >= nodes_[to].cap || (latency && counts[to] == 0)) continue;
      std::vector<int> moved = counts;
      --moved[slowest];
      ++moved[to];
      if (std::ranges::lexicographical_compare(slowest_first(moved), slowest_first(best),
                                               clearly_less))
        best = moved;
    }
    std::swap(counts, best);
    return counts != best;
  }

  int layers_;
  double dense_ = 0, experts_ = 0, active_ = 0, flops_ = 0;  // of the mean layer
  std::vector<Member> nodes_;
};

}  // namespace

Split even_split(const Case& of) {
  return in_proportion(std::vector(of.caps.size(), 1.0), of.model.layer_count());
}

Split proportional_split(const Case& of) {
  return in_proportion(memories(of), of.model.layer_count());
}

Split exo_split(const Case& of) {
  std::vector<double> left = memories(of);
  std::vector<double> chosen(left.size());
  while (sum(chosen) < of.model.checkpoint_bytes()) {
    const auto largest = std::ranges::max_element(left);
    if (*largest == 0) return {};
    std::swap(*largest, chosen[largest - left.begin()]);
  }
  return in_proportion(chosen, of.model.layer_count());
}

Split rlx_split(const Case& of, Objective objective) {
  return Rlx(of).split(objective == Objective::latency);
}

}  // namespace baton::bench
