#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/survey.hpp"
#include "planner/report.hpp"

namespace baton::cli {
namespace {

struct RetireOptions {
  std::string address;
  std::string cluster = default_cluster_file;
  bool json = false;
};

std::string report_on(const Cluster& cluster, const Address& address, bool json) {
  const Survey survey(cluster);
  const Plan before = survey.plan();
  const Retirement retirement =
      fitted(retire(cluster, survey.caps, survey.model, survey.workload, before, address));
  return json ? plan_json(retirement.plan) : retirement_report(before, retirement);
}

void retire_command(const RetireOptions& options) {
  const Address address = Address::parse(options.address);
  Cluster cluster = read_cluster(options.cluster);
  const std::size_t node = cluster.index_of(address);
  try {
    print(report_on(cluster, address, options.json));
  } catch (const LinkError& error) {
    if (error.peer() != address.text()) throw;
    say(fmt::format("note: {}; so only the plan without it is shown", error.what()));
    cluster.nodes[node].role = NodeRole::draining;
    Survey rest(cluster);
    rest.cluster = without_node(cluster, node, rest.model.layer_count());
    const Plan after = rest.plan();
    print(options.json ? plan_json(after) : plan_table(after));
  }
  say("Nothing was changed: this is the plan that would follow.");
}

}  // namespace

void add_retire(CLI::App& app) {
  auto [command, options] =
      add_command(app, "retire", "Show the plan that follows when a node leaves", retire_command);
  command.add_option("address", options.address, "The node, as HOST:PORT")->required();
  command.add_option("--cluster", options.cluster, "Cluster file")->capture_default_str();
  command.add_flag("--json", options.json, "Print the plan that follows as JSON");
}

}  // namespace baton::cli
