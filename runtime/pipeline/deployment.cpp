#include "runtime/pipeline/deployment.hpp"

#include "runtime/model/model_runner.hpp"

namespace baton {

Deployment::Deployment(Network& network, const Cluster& cluster, const TensorSource& model,
                       const Workload& workload, const FleetOptions& options,
                       const ClusterProbeOptions& probing)
    : vocabulary_(check_model(model, workload)) {
  fleet_.emplace(network, cluster, options);
  fleet_->open_model(model);
  plan_ = Survey(*fleet_, model.index(), workload, probing).plan();
  const Instant start = Clock::now();
  pipeline_.emplace(*fleet_, plan_, workload);
  load_time_ = Clock::now() - start;
}

}  // namespace baton
