#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/fitted.hpp"
#include "planner/report.hpp"
#include "runtime/pipeline/inquiry.hpp"
#include "runtime/pipeline/retired_nodes.hpp"

namespace baton::cli {
namespace {

struct RetireOptions {
  std::string address;
  std::string cluster = default_cluster_file;
  bool refresh = false;
  bool undo = false;
  bool json = false;
};

std::string report_on(const Cluster& cluster, const Address& address,
                      const RetireOptions& options) {
  const Survey survey = survey_cluster(cluster, options.refresh);
  const Plan before = survey.plan();
  const Retirement retirement =
      fitted(retire(survey.cluster, survey.caps, survey.model, survey.workload, before, address));
  return options.json ? plan_json(survey.model, survey.workload, retirement.plan)
                      : retirement_report(before, retirement);
}

std::string report_plan(const Cluster& cluster, const RetireOptions& options) {
  const Survey survey = survey_cluster(cluster, options.refresh);
  return options.json ? plan_json(survey.model, survey.workload, survey.plan())
                      : plan_table(survey.plan());
}

void show_what_would_follow(const Cluster& cluster, std::size_t node,
                            const RetireOptions& options) {
  const Address& address = cluster.nodes[node].address;
  Cluster without = cluster;
  without.nodes[node].retired = true;
  try {
    print(report_on(cluster, address, options));
  } catch (const LinkError& error) {
    if (error.peer() != address.text()) throw;
    say(fmt::format("note: {}; so only the plan without it is shown", error.what()));
    print(report_plan(without, options));
  } catch (const DoesNotFit&) {
    print(report_plan(without, options));  // tries the ladder, or tells the ways to fit
  }
  say("No coordinator is running, so nothing was changed: this is the plan that would follow.");
}

void undo_in_state_file(Cluster cluster, std::size_t node, const RetireOptions& options) {
  const bool was_retired = std::exchange(cluster.nodes[node].retired, false);
  std::vector<Address> rest;
  for (const Node& other : cluster.nodes) {
    if (other.retired) rest.push_back(other.address);
  }
  if (was_retired) write_retirements(cluster.file, rest);
  const std::string line = fmt::format("{} {} retired.\n", cluster.nodes[node].address.text(),
                                       was_retired ? "is no longer" : "was not");
  print(options.json ? report_plan(cluster, options) : line);
}

void retire_command(const RetireOptions& options) {
  const Address address = Address::parse(options.address);
  Cluster cluster = read_cluster(options.cluster);
  const std::size_t node = cluster.index_of(address);
  const auto what = options.undo ? Petition::For::undo : Petition::For::retire;
  Network network(key_for(cluster));
  if (const auto answer =
          ask_coordinator(network, cluster, {what, address.text()}, progress_line())) {
    if (answer->outcome == Answer::Outcome::bad_input) throw InputError("{}", answer->text);
    if (answer->outcome != Answer::Outcome::granted) throw Error("{}", answer->text);
    print(options.json ? answer->json : answer->text);
    if (!options.undo) say(fmt::format("{} is retired; --undo brings it back.", address.text()));
    return;
  }
  mark_retirements(cluster);  // a coordinator may have agreed, and then ended
  if (options.undo) return undo_in_state_file(cluster, node, options);
  if (!cluster.nodes[node].retired) return show_what_would_follow(cluster, node, options);
  print(report_plan(cluster, options));
  say(fmt::format("{} is retired already; --undo brings it back.", address.text()));
}

}  // namespace

void add_retire(CLI::App& app) {
  auto [command, options] = add_command(
      app, "retire", "Drain a node of a running cluster, and keep it out", retire_command);
  command.add_option("address", options.address, "The node, as HOST:PORT")->required();
  command.add_option("--cluster", options.cluster, "Cluster file")->capture_default_str();
  command.add_flag("--undo", options.undo, "End the node's retirement");
  add_refresh_flag(command, options.refresh);
  command.add_flag("--json", options.json, "Print the plan that follows as JSON");
}

}  // namespace baton::cli
