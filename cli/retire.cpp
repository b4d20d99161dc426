#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/fitted.hpp"
#include "planner/report.hpp"

namespace baton::cli {
namespace {

struct RetireOptions {
  std::string address;
  std::string cluster = default_cluster_file;
  bool refresh = false;
  bool json = false;
};

std::string report_on(const Cluster& cluster, const Address& address,
                      const RetireOptions& options) {
  const Survey survey = survey_cluster(cluster, options.refresh);
  const Plan before = survey.plan();
  const Retirement retirement =
      fitted(retire(cluster, survey.caps, survey.model, survey.workload, before, address));
  return options.json ? plan_json(survey.model, survey.workload, retirement.plan)
                      : retirement_report(before, retirement);
}

std::string report_without(const Cluster& cluster, std::size_t node, const RetireOptions& options) {
  const int layers = price_model(read_index(model_file(cluster)), cluster).layer_count();
  const Survey rest = survey_cluster(without_node(cluster, node, layers), options.refresh);
  return options.json ? plan_json(rest.model, rest.workload, rest.plan()) : plan_table(rest.plan());
}

void retire_command(const RetireOptions& options) {
  const Address address = Address::parse(options.address);
  const Cluster cluster = read_cluster(options.cluster);
  const std::size_t node = cluster.index_of(address);
  try {
    print(report_on(cluster, address, options));
  } catch (const LinkError& error) {
    if (error.peer() != address.text()) throw;
    say(fmt::format("note: {}; so only the plan without it is shown", error.what()));
    print(report_without(cluster, node, options));
  } catch (const DoesNotFit&) {
    print(report_without(cluster, node, options));  // tries the ladder, or tells the ways to fit
  }
  say("Nothing was changed: this is the plan that would follow.");
}

}  // namespace

void add_retire(CLI::App& app) {
  auto [command, options] =
      add_command(app, "retire", "Show the plan that follows when a node leaves", retire_command);
  command.add_option("address", options.address, "The node, as HOST:PORT")->required();
  command.add_option("--cluster", options.cluster, "Cluster file")->capture_default_str();
  add_refresh_flag(command, options.refresh);
  command.add_flag("--json", options.json, "Print the plan that follows as JSON");
}

}  // namespace baton::cli
