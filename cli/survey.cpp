#include "cli/survey.hpp"

#include <algorithm>

#include "cli/console.hpp"
#include "planner/cluster_file.hpp"
#include "planner/placement.hpp"
#include "planner/report.hpp"
#include "runtime/import/model_source.hpp"

namespace baton::cli {

Cluster read_cluster(const std::string& path, const std::string& model) {
  Cluster cluster = read_cluster_file(path);
  for (const std::string& note : cluster.notes) say("note: " + note);
  if (!model.empty()) {
    cluster.model = model.starts_with("hf:") ? model : std::filesystem::absolute(model).string();
  }
  return cluster;
}

std::filesystem::path model_file(const Cluster& cluster) {
  if (cluster.model.empty()) throw InputError("the cluster file sets no `model`");
  return resolve_model(cluster.model, cluster.folder, {.progress = progress_line()});
}

FleetOptions fleet_options() {
  return {.worker_program = std::filesystem::read_symlink("/proc/self/exe"),
          .progress = progress_line()};
}

std::vector<NodeCaps> probe_cluster(const Cluster& cluster, const std::filesystem::path& model) {
  const bool contacts =
      std::ranges::any_of(cluster.nodes, [](const Node& node) { return !node.assumed; });
  Network network(contacts ? ClusterKey::load_or_create() : ClusterKey::generate());
  return Fleet(network, cluster, fleet_options()).probe(model);
}

void say_running(const Plan& plan) {
  const char* note = plan.standbys.empty() ? "" : "note: standbys are planned, but not loaded\n";
  say(plan_table(plan) + note + '\n');
}

Survey::Survey(Cluster surveyed) : cluster(std::move(surveyed)) {
  const TensorIndex index = read_index(model_file(cluster));
  model = price_model(index, cluster);
  workload = workload_for(cluster, index);
  caps = probe_cluster(cluster, index.files.empty() ? "" : index.files.front());
  for (std::size_t node = 0; node < caps.size() && !index.files.empty(); ++node) {
    const bool probed = !caps[node].machine.empty();
    if (!probed || caps[node].has_checkpoint || cluster.model.starts_with("hf:")) continue;
    say(fmt::format("note: {} has no {}", cluster.nodes[node].address.text(),
                    index.files.front().filename().string()));
  }
}

Plan Survey::plan() const { return fitted(baton::plan(cluster, caps, model, workload)); }

}  // namespace baton::cli
