#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/report.hpp"

namespace baton::cli {
namespace {

struct PlanOptions {
  std::string cluster = default_cluster_file;
  std::string model;
  bool json = false;
  bool refresh = false;
};

void plan_command(const PlanOptions& options) {
  const Survey survey =
      survey_cluster(read_cluster(options.cluster, options.model), options.refresh);
  if (!options.json) print(model_summary(survey.model, survey.workload) + '\n');
  const Plan plan = survey.plan();
  print(options.json ? plan_json(plan) : plan_table(plan));
}

}  // namespace

void add_plan(CLI::App& app) {
  auto [command, options] =
      add_command(app, "plan", "Show which node would run which layers", plan_command);
  command.add_option("cluster", options.cluster, "Cluster file")->capture_default_str();
  command.add_option("--model", options.model, "GGUF or manifest to plan instead of the file's");
  add_refresh_flag(command, options.refresh);
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace baton::cli
