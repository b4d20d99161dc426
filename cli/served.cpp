#include "cli/served.hpp"

#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/fitted.hpp"
#include "probe/host.hpp"
#include "runtime/pipeline/model_drafter.hpp"

namespace baton::cli {
namespace {

constexpr int usual_streams = 4;
constexpr int speculative_rows = 12;

}  // namespace

void Served::deploy(Cluster cluster, const TensorSource& model, const ServeSettings& settings,
                    int streams) {
  cluster.workload.streams = streams;
  if (settings.speculate) cluster.workload.logit_rows = speculative_rows;
  workload_ = workload_for(cluster, model.index());
  if (draft_model_) {
    const int threads = std::max(1, useful_threads(allowed_cpus()) / 2);
    drafter_ = std::make_unique<ModelDrafter>(*draft_model_, model, workload_, threads);
  }
  FleetOptions options = fleet_options();
  options.tolerates_absence = settings.tolerates_absence;
  deployment_.emplace(network_, cluster, model, workload_, options,
                      probe_options(settings.refresh));
}

Served::Served(const Cluster& cluster, const TensorSource& model, const ServeSettings& settings)
    : network_(ClusterKey::load_or_create()) {
  if (!settings.draft.empty())
    draft_model_.emplace(read_index(model_file({.model = settings.draft})));
  if (settings.streams || !cluster.default_streams) {
    deploy(cluster, model, settings, settings.streams.value_or(cluster.workload.streams));
  } else {
    Cluster for_chat = cluster;
    for_chat.optimize = cluster.optimize.value_or(Objective::latency);
    try {
      deploy(for_chat, model, settings, usual_streams);
    } catch (const DoesNotFit&) {
      deploy(for_chat, model, settings, 1);
      say(fmt::format("note: {} streams do not fit, so requests take turns", usual_streams));
    }
  }
  say_running(plan());
  pipeline().generate({.prompt = {0}, .max_tokens = 1});
  pipeline().scheduler().reuse_prefixes();
  if (settings.speculate)
    pipeline().scheduler().speculate({std::move(drafter_), plan().link_seconds});
}

}  // namespace baton::cli
