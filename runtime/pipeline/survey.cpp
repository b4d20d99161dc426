#include "runtime/pipeline/survey.hpp"

#include "planner/fitted.hpp"
#include "planner/placement.hpp"
#include "planner/requantise.hpp"
#include "planner/ways_to_fit.hpp"

namespace baton {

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
  for (const TensorType rung : cluster.precision_ladder) {
    if (std::holds_alternative<Plan>(outcome)) break;
    // Whether a rung fits does not depend on speed, so only the chosen one is timed.
    ModelCost smaller = price_requantised(index, cluster, rung);
    if (std::holds_alternative<Plan>(baton::plan(cluster, caps, smaller, workload))) {
      plan_for(std::move(smaller));
    }
  }
  if (auto* no_fit = std::get_if<NoFit>(&outcome))
    no_fit->message += ways_to_fit(cluster, caps, index, workload);
  age_of_figures = probe.age_of_figures();
}

Plan Survey::plan() const { return fitted(outcome); }

}  // namespace baton
