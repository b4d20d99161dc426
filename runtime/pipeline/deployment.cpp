#include "runtime/pipeline/deployment.hpp"

#include "runtime/model/model_runner.hpp"
#include "runtime/pipeline/retired_nodes.hpp"

namespace baton {

Deployment::Deployment(Network& network, const Cluster& cluster, const TensorSource& model,
                       const Workload& workload, const FleetOptions& options,
                       const ClusterProbeOptions& probing)
    : vocabulary_(check_model(model, workload)) {
  fleet_.emplace(network, cluster, options);
  fleet_->open_model(model);
  fleet_->claim();
  Survey survey(*fleet_, model.index(), workload, probing);
  const Plan plan = survey.plan();
  // Not from the priced layers, where a cluster file's figure may stand in for a window.
  const bool forgets = std::ranges::any_of(
      cache_shapes(model.index()), [](const auto& shape) { return shape && shape->forgets(); });
  PipelineOptions running{
      Succession{fleet_->cluster(), std::move(survey.caps), std::move(survey.model), workload},
      probing};
  if (!cluster.file.empty()) {
    running.retired = {std::bind_front(read_retirements, cluster.file),
                       std::bind_front(write_retirements, cluster.file)};
  }
  const Instant start = Clock::now();
  pipeline_.emplace(*fleet_, plan, workload, std::move(running));
  if (forgets) pipeline_->scheduler().limit_rollback(rollback_reach);
  load_time_ = Clock::now() - start;
}

}  // namespace baton
