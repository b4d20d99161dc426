#include "base/file.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/plan_page.hpp"
#include "planner/report.hpp"

namespace baton::cli {
namespace {

struct PlanOptions {
  std::string cluster = default_cluster_file;
  std::string model;
  std::string html;
  bool json = false;
  bool refresh = false;
};

void plan_command(const PlanOptions& options) {
  const Survey survey =
      survey_cluster(start_cluster(options.cluster, options.model), options.refresh);
  if (!options.json) print(model_summary(survey.model, survey.workload) + '\n');
  const Plan plan = survey.plan();
  print(options.json ? plan_json(survey.model, survey.workload, plan) : plan_table(plan));
  if (options.html.empty()) return;
  const std::string page = plan_page(survey.model, survey.workload, plan);
  AtomicFile file(options.html);
  file.write(std::as_bytes(std::span(page)));
  file.commit();
}

}  // namespace

void add_plan(CLI::App& app) {
  auto [command, options] =
      add_command(app, "plan", "Show which node would run which layers", plan_command);
  command.add_option("cluster", options.cluster, "Cluster file")->capture_default_str();
  command.add_option("--model", options.model, "GGUF or manifest to plan instead of the file's");
  add_refresh_flag(command, options.refresh);
  command.add_flag("--json", options.json, "Print JSON");
  command.add_option("--html", options.html, "Also write a page with a picture of the plan")
      ->type_name("FILE");
}

}  // namespace baton::cli
