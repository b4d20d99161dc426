#include "runtime/pipeline/survey.hpp"

#include "planner/fitted.hpp"
#include "planner/placement.hpp"
#include "planner/requantise.hpp"
#include "planner/retirement.hpp"
#include "planner/ways_to_fit.hpp"

namespace baton {
namespace {

Bytes shortfall(const NoFit& no_fit) { return no_fit.needed_bytes - no_fit.available_bytes; }

// Each worker is measured alone, so stages that must take turns on their cores look too fast.
void note_crowding(Plan& plan, const Fleet& fleet) {
  std::map<std::pair<std::string, std::vector<int>>, std::size_t> threads_on;
  for (const Stage& stage : plan.stages) {
    if (fleet.cluster().nodes[stage.node].assumed) continue;
    const Welcome& worker = fleet.welcome(stage.node);
    const std::size_t threads = threads_on[{worker.machine, worker.cpus}] +=
        fleet.threads(stage.node);
    if (threads <= worker.cpus.size()) continue;
    plan.notes.push_back(fmt::format(
        "the stages on {} have more threads than cores, so they overlap less than predicted",
        worker.host));
    return;
  }
}

// Takes the retired and the absent out of `cluster`, and says which and why.
std::string leave_out_missing(Cluster& cluster, const Fleet& fleet, int layer_count) {
  std::string missing;
  for (std::size_t node = 0; node < cluster.nodes.size(); ++node) {
    const bool absent = fleet.absences().contains(node);
    if (!absent && !cluster.nodes[node].retired) continue;
    cluster = without_node(std::move(cluster), node, layer_count);
    missing +=
        fmt::format("{}: {}; ", fleet.name(node), absent ? fleet.absences().at(node) : "retired");
  }
  return missing;
}

}  // namespace

Survey::Survey(Fleet& fleet, const TensorIndex& index, const Workload& of_workload,
               const ClusterProbeOptions& options)
    : cluster(fleet.cluster()), workload(of_workload) {
  ClusterProbe probe(fleet, options, index.files.empty() ? "" : index.files.front());
  ModelCost as_stored = price_model(index, cluster);
  const std::string missing = leave_out_missing(cluster, fleet, as_stored.layer_count());
  const auto place = [&](const ModelCost& priced) {
    Cluster rest = cluster;
    return missing.empty() ? baton::plan(cluster, caps, priced, workload)
                           : plan_for_survivors(rest, caps, priced, workload, {});
  };
  const auto plan_for = [&](ModelCost priced) {
    model = std::move(priced);
    caps = probe.measure(kernels_to_measure(model, workload));
    outcome = place(model);
  };
  plan_for(std::move(as_stored));
  std::optional<TensorType> closest_rung;
  for (const TensorType rung : cluster.precision_ladder) {
    auto* shortest = std::get_if<NoFit>(&outcome);
    if (shortest == nullptr) break;
    // Whether a rung fits does not depend on speed, so only the chosen one is timed.
    ModelCost smaller = price_model(index, cluster, rung);
    const auto tried = place(smaller);
    if (std::holds_alternative<Plan>(tried)) {
      plan_for(std::move(smaller));
    } else if (model.experts == 0 && shortfall(std::get<NoFit>(tried)) < shortfall(*shortest)) {
      *shortest =
          std::get<NoFit>(tried);  // with experts, the stored types may page and come closer
      shortest->message.insert(0, fmt::format("even converted to {}, ", rung.name()));
      closest_rung = rung;
    }
  }
  if (auto* no_fit = std::get_if<NoFit>(&outcome)) {
    no_fit->message.insert(0, missing);
    no_fit->message += closest_rung
                           ? ways_to_fit(cluster, caps, requantised(index, *closest_rung), workload)
                           : ways_to_fit(cluster, caps, index, workload);
  } else {
    note_crowding(std::get<Plan>(outcome), fleet);
  }
  age_of_figures = probe.age_of_figures();
}

Plan Survey::plan() const { return fitted(outcome); }

}  // namespace baton
