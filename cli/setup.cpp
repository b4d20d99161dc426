#include "cli/setup.hpp"

#include <algorithm>

#include "base/user_dirs.hpp"
#include "cli/console.hpp"
#include "planner/report.hpp"
#include "runtime/import/model_source.hpp"

namespace baton::cli {

std::filesystem::path model_file(const Cluster& cluster) {
  if (cluster.model.empty()) throw InputError("the cluster file sets no `model`");
  return resolve_model(cluster.model, cluster.folder, {.progress = progress_line()});
}

FleetOptions fleet_options() {
  return {.worker_program = std::filesystem::read_symlink("/proc/self/exe"),
          .cache_dir = cache_dir(),
          .progress = progress_line(),
          .log = say_with_time};
}

ClusterProbeOptions probe_options(bool refresh) {
  return {cache_dir() / "measurements.json", refresh};
}

ClusterKey key_for(const Cluster& cluster) {
  const bool contacts =
      std::ranges::any_of(cluster.nodes, [](const Node& node) { return !node.assumed; });
  return contacts ? ClusterKey::load_or_create() : ClusterKey::generate();
}

void say_running(const Plan& plan) { say(plan_table(plan) + '\n'); }

Survey survey_cluster(const Cluster& cluster, bool refresh) {
  const TensorIndex index = read_index(model_file(cluster));
  price_model(index,
              cluster);  // a model that cannot be priced is refused before any node is called
  Network network(key_for(cluster));
  Fleet fleet(network, cluster, fleet_options());
  Survey survey(fleet, index, workload_for(cluster, index), probe_options(refresh));
  for (const std::size_t node : fleet.nodes()) {
    if (std::ranges::any_of(survey.caps[node].devices, &DeviceCaps::was_busy)) {
      say(fmt::format("note: other work slowed {} while it was measured", fleet.name(node)));
    }
    if (index.files.empty() || survey.caps[node].has_checkpoint) continue;
    say(fmt::format("note: {} has no {}, and would be sent its layers", fleet.name(node),
                    index.files.front().filename().string()));
  }
  if (const auto hours = static_cast<int>(survey.age_of_figures / std::chrono::hours(1));
      hours > 0) {
    say(fmt::format("note: speeds were measured {} h ago; --refresh measures them again", hours));
  }
  return survey;
}

}  // namespace baton::cli
