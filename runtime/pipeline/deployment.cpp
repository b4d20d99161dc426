#include "runtime/pipeline/deployment.hpp"

#include "planner/fitted.hpp"
#include "planner/placement.hpp"
#include "runtime/model/model_runner.hpp"

namespace baton {

Deployment::Deployment(Network& network, const Cluster& cluster, const TensorSource& model,
                       const Workload& workload, const FleetOptions& options) {
  check_model(model, workload);
  const ModelCost cost = price_model(model.index(), cluster);
  fleet_.emplace(network, cluster, options);
  fleet_->open_model(model);
  plan_ = fitted(baton::plan(cluster, fleet_->probe(), cost, workload));
  const Instant start = Clock::now();
  pipeline_.emplace(*fleet_, plan_, workload);
  load_time_ = Clock::now() - start;
}

}  // namespace baton
