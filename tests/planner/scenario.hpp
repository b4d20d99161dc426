#pragma once

#include <doctest/doctest.h>

#include <string>
#include <variant>
#include <vector>

#include "planner/retirement.hpp"

namespace baton::testing {

inline DeviceCaps cpu(double speed = 1) {
  return {.name = "cpu",
          .description = "Test CPU",
          .shares_ram = true,
          .gflops = 200 * speed,
          .memory_bytes_per_second = 20e9 * speed};
}

inline DeviceCaps gpu(double gigabytes, double speed = 20) {
  DeviceCaps device = cpu(speed);
  device.name = "cuda:0";
  device.description = "Test GPU";
  device.free_bytes = static_cast<Bytes>(gigabytes * gigabyte);
  device.shares_ram = false;
  return device;
}

// Layers of 1 GB, with `expert_share` of that in routed experts, between ends of 100 MB.
inline ModelCost uniform_model(int layers, double expert_share = 0) {
  const auto experts = static_cast<Bytes>(expert_share * gigabyte);
  const LayerCost layer{.dense_bytes = gigabyte - experts,
                        .expert_bytes = experts,
                        .active_fraction = 0.125,
                        .dense_flops = 1.0 * (gigabyte - experts),
                        .expert_flops = 0.125 * experts,
                        .cache = {CacheKind::full, 64, 64}};
  return {.layers = std::vector(layers, layer),
          .embedding_bytes = 100 * megabyte,
          .head_bytes = 100 * megabyte,
          .head_flops = 1e8,
          .width = 256,
          .hop_width = 256,
          .widest_activation = 1024,
          .vocabulary = 1000,
          .experts = experts > 0 ? 16 : 0,
          .experts_used = experts > 0 ? 2 : 0};
}

// Lets a group divide nine tenths of each dense layer, in twelve units.
inline ModelCost divisible(ModelCost model) {
  for (LayerCost& layer : model.layers) {
    layer.parts = {PartCost{12, layer.dense_bytes / 10 * 3},
                   PartCost{12, layer.dense_bytes / 10 * 6}};
    layer.cache = {CacheKind::full, 96, 96};
  }
  return model;
}

// A model and a cluster under construction, with no RAM reserved. Node i is called "n<i>:1".
struct Scenario {
  ModelCost model = uniform_model(12);
  Cluster cluster{.reserve_ram = 0};
  std::vector<NodeCaps> caps;

  static Address address(std::size_t node) { return {"n" + std::to_string(node), 1}; }

  Node& add(double ram_gigabytes, double speed = 1) {
    caps.push_back({.ram_available_bytes = static_cast<Bytes>(ram_gigabytes * gigabyte),
                    .devices = {cpu(speed)}});
    return cluster.nodes.emplace_back(Node{.address = address(cluster.nodes.size())});
  }

  void add_standby(double ram_gigabytes, std::optional<std::size_t> backs) {
    Node& node = add(ram_gigabytes);
    node.role = NodeRole::standby;
    if (backs) node.standby_for = address(*backs);
  }

  std::variant<Plan, NoFit> outcome() const { return plan(cluster, caps, model, cluster.workload); }

  Plan planned() const {
    const auto result = outcome();
    if (const auto* no_fit = std::get_if<NoFit>(&result)) FAIL(no_fit->message);
    return std::get<Plan>(result);
  }

  NoFit refused() const { return std::get<NoFit>(outcome()); }

  std::variant<Retirement, NoFit> without(std::size_t node) const {
    return retire(cluster, caps, model, cluster.workload, planned(), address(node));
  }
};

// Such as "n0=0:6 n1=6:12", with a + between the members of a group.
inline std::string cuts(const Plan& plan) {
  std::string text;
  for (const Stage& stage : plan.stages) {
    text += (text.empty()          ? ""
             : stage.share.leads() ? " "
                                   : "+") +
            stage.address.host + '=' + stage.layers.text();
  }
  return text;
}

}  // namespace baton::testing
