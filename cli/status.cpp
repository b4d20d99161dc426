#include <algorithm>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/text_table.hpp"
#include "runtime/pipeline/inquiry.hpp"

namespace baton::cli {
namespace {

struct StatusOptions {
  std::string cluster = default_cluster_file;
  bool json = false;
};

using State = StageStatus::State;

std::string status_table(const std::vector<NodeStatus>& nodes) {
  constexpr auto right = TextTable::Align::right;
  TextTable table({{"NODE"},
                   {"RANK"},
                   {"LAYERS"},
                   {"LOAD", right},
                   {"RAM", right},
                   {"PLANNED", right},
                   {"STEP", right},
                   {"PREDICTED", right},
                   {"STEPS", right},
                   {"CACHED", right}});
  for (const NodeStatus& node : nodes) {
    const auto& [address, stage, trouble] = node;
    if (stage.state == State::idle) {
      table.add_row({address, trouble.empty() ? "idle" : trouble});
      continue;
    }
    const Seconds step(stage.measured_step_seconds);
    table.add_row({address,
                   stage.state == State::running ? std::to_string(stage.rank) : node.state_name(),
                   stage.layers.text(), fmt::format("{:.0f}%", 100 * stage.load),
                   format_bytes(stage.resident_bytes), format_bytes(stage.planned_bytes),
                   step.count() > 0 ? format_duration(step) : "-",
                   format_duration(Seconds(stage.predicted_step_seconds)),
                   std::to_string(stage.steps), std::to_string(stage.cached_tokens)});
  }
  std::string text = table.text();
  for (const auto& [address, stage, trouble] : nodes) {
    const auto& [hits, misses, bytes_read] = stage.paging;
    if (hits + misses == 0) continue;
    text += fmt::format("{}: {:.0f}% of experts found in RAM, {} read\n", address,
                        100.0 * hits / (hits + misses), format_bytes(bytes_read));
  }
  return text;
}

void status_command(const StatusOptions& options) {
  const Cluster cluster = read_cluster(options.cluster);
  Network network(key_for(cluster));
  const ClusterStatus status = ask_status(network, cluster, network.timeout());
  const auto& [nodes, coordinator] = status;
  print(options.json
            ? status.json()
            : status_table(nodes) + (coordinator ? coordinator->text : "coordinator: none\n"));
  if (std::ranges::none_of(nodes, [](const NodeStatus& node) { return node.trouble.empty(); })) {
    throw Error("no worker answers");
  }
}

}  // namespace

void add_status(CLI::App& app) {
  auto [command, options] =
      add_command(app, "status", "Show each stage's load, memory and time", status_command);
  command.add_option("cluster,--cluster", options.cluster, "Cluster file")->capture_default_str();
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace baton::cli
