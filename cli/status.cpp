#include <nlohmann/json.hpp>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/text_table.hpp"

namespace baton::cli {
namespace {

struct StatusOptions {
  std::string cluster = default_cluster_file;
  bool json = false;
};

struct NodeStatus {
  std::string address;
  StageStatus stage;
  std::string trouble;  // why it did not answer
};

// Stages come first, in layer order.
std::vector<NodeStatus> ask_nodes(const Cluster& cluster) {
  Network network(key_for(cluster));
  std::vector<std::pair<std::string, std::future<Connection>>> calls;
  for (const Node& node : cluster.nodes) {
    if (!node.assumed) calls.emplace_back(node.address.text(), network.dial(node.address));
  }
  std::vector<NodeStatus> nodes;
  for (auto& [address, call] : calls) {
    NodeStatus& node = nodes.emplace_back(NodeStatus{address});
    try {
      Connection connection = call.get();
      connection.send(encode(AskStatus{}));
      const Frame answer = connection.receive(network.timeout());
      if (!holds<StageStatus>(answer)) throw LinkError(address, "answered out of turn");
      node.stage = std::get<StageStatus>(decode(answer));
    } catch (const LinkError& error) {
      node.trouble = error.cause();
    }
  }
  std::ranges::sort(nodes, {}, [](const NodeStatus& node) {
    return std::tuple(node.stage.world_size == 0, node.stage.layers, node.address);
  });
  return nodes;
}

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
                   {"STEPS", right}});
  for (const auto& [address, stage, trouble] : nodes) {
    if (stage.world_size == 0) {
      table.add_row({address, trouble.empty() ? "idle" : trouble});
      continue;
    }
    const Seconds step(stage.measured_step_seconds);
    table.add_row(
        {address, std::to_string(stage.rank), stage.layers.text(),
         fmt::format("{:.0f}%", 100 * stage.load), format_bytes(stage.resident_bytes),
         format_bytes(stage.planned_bytes), step.count() > 0 ? format_duration(step) : "-",
         format_duration(Seconds(stage.predicted_step_seconds)), std::to_string(stage.steps)});
  }
  return table.text();
}

std::string status_json(const std::vector<NodeStatus>& nodes) {
  auto list = nlohmann::ordered_json::array();
  for (const auto& [address, stage, trouble] : nodes) {
    const char* state = !trouble.empty()        ? "unreachable"
                        : stage.world_size == 0 ? "idle"
                                                : "running";
    auto& entry = list.emplace_back(nlohmann::ordered_json{{"addr", address}, {"state", state}});
    if (!trouble.empty()) entry["error"] = trouble;
    if (stage.world_size == 0) continue;
    entry.update({{"rank", stage.rank},
                  {"layers", {stage.layers.begin, stage.layers.end}},
                  {"load", stage.load},
                  {"resident_bytes", stage.resident_bytes},
                  {"planned_bytes", stage.planned_bytes},
                  {"step_seconds", stage.measured_step_seconds},
                  {"predicted_step_seconds", stage.predicted_step_seconds},
                  {"steps", stage.steps}});
  }
  return nlohmann::ordered_json{{"nodes", list}}.dump(2) + '\n';
}

void status_command(const StatusOptions& options) {
  const std::vector<NodeStatus> nodes = ask_nodes(read_cluster(options.cluster));
  print(options.json ? status_json(nodes) : status_table(nodes));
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
