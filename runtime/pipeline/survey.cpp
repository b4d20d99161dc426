#include "runtime/pipeline/survey.hpp"

#include "planner/fitted.hpp"
#include "planner/placement.hpp"
#include "planner/requantise.hpp"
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

}  // namespace

Survey::Survey(Fleet& fleet, const TensorIndex& index, const Workload& of_workload,
               const ClusterProbeOptions& options)
    : cluster(fleet.cluster()), workload(of_workload) {
  ClusterProbe probe(fleet, options, index.files.empty() ? "" : index.files.front());
  const auto plan_for = [&](ModelCost priced) {
    model = std::move(priced);
    caps = probe.measure(kernels_to_measure(model, workload));
    outcome = baton::plan(cluster, caps, model, workload);
  };
  plan_for(price_model(index, cluster));
  std::optional<TensorType> closest_rung;
  for (const TensorType rung : cluster.precision_ladder) {
    auto* shortest = std::get_if<NoFit>(&outcome);
    if (shortest == nullptr) break;
    // Whether a rung fits does not depend on speed, so only the chosen one is timed.
    ModelCost smaller = price_requantised(index, cluster, rung);
    const auto tried = baton::plan(cluster, caps, smaller, workload);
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
