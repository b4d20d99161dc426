#pragma once

#include "runtime/pipeline/pipeline.hpp"
#include "runtime/pipeline/survey.hpp"

namespace baton {

// The whole way from a cluster and a GGUF to a running pipeline: check the model, greet every
// node, compare their copies, claim, probe, plan and load. Throws Error if the model does not fit.
class Deployment {
 public:
  Deployment(Network& network, const Cluster& cluster, const TensorSource& model,
             const Workload& workload, const FleetOptions& options = {},
             const ClusterProbeOptions& probing = {});

  const Plan& plan() const { return pipeline_->recovery().plan(); }
  Pipeline& pipeline() { return *pipeline_; }
  std::int64_t vocabulary() const { return vocabulary_; }

  // How long the stages took to load, once the plan was made.
  Seconds load_time() const { return load_time_; }

 private:
  std::int64_t vocabulary_;
  std::optional<Fleet> fleet_;
  std::optional<Pipeline> pipeline_;
  Seconds load_time_{};
};

}  // namespace baton
