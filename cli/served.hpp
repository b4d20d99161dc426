#pragma once

#include <optional>
#include <string>

#include "runtime/pipeline/deployment.hpp"

namespace baton::cli {

struct ServeSettings {
  std::optional<int> streams;  // else the cluster file's, else four if they fit, else one
  std::string draft;           // a small model to guess with; else the prompt's own n-grams
  bool speculate = true;
  bool refresh = false;
  bool tolerates_absence = false;
};

// A deployment that is ready for conversations: it reuses prefixes and speculates, its plan has
// been shown, and a token has passed through every stage.
class Served {
 public:
  Served(const Cluster& cluster, const TensorSource& model, const ServeSettings& settings);

  Pipeline& pipeline() { return deployment_->pipeline(); }
  const Plan& plan() const { return deployment_->plan(); }
  const Workload& workload() const { return workload_; }
  std::int64_t vocabulary() const { return deployment_->vocabulary(); }

 private:
  void deploy(Cluster cluster, const TensorSource& model, const ServeSettings& settings,
              int streams);

  std::optional<TensorSource> draft_model_;
  std::unique_ptr<Drafter> drafter_ = std::make_unique<NgramDrafter>();  // until the pipeline runs
  Network network_;
  Workload workload_;
  std::optional<Deployment> deployment_;
};

}  // namespace baton::cli
