#include <nlohmann/json.hpp>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/petition.hpp"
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

struct ClusterStatus {
  std::vector<NodeStatus> nodes;  // stages first, in layer order
  std::optional<Answer> coordinator;
};

using State = StageStatus::State;

const char* state_name(const NodeStatus& node) {
  constexpr std::array names{"idle", "loading", "running", "standby", "unclaimed"};
  return node.trouble.empty() ? names.at(static_cast<int>(node.stage.state)) : "unreachable";
}

// A coordinator that is frozen must not cost the wait once for each worker.
std::optional<Answer> ask_once(Connection& worker, Seconds patience) try {
  Answer answer = ask_through(worker, {}, patience);
  return answer.outcome == Answer::Outcome::granted ? std::optional(answer) : std::nullopt;
} catch (const LinkError&) {
  return Answer{.text = "coordinator: does not answer\n",
                .json = R"({"state":"silent","detail":"","retired":[]})"};
}

ClusterStatus ask_nodes(const Cluster& cluster) {
  Network network(key_for(cluster));
  std::vector<std::pair<std::string, std::future<Connection>>> calls;
  for (const Node& node : cluster.nodes) {
    if (!node.assumed) calls.emplace_back(node.address.text(), network.dial(node.address));
  }
  std::vector<NodeStatus> nodes;
  std::optional<Answer> coordinator;
  for (auto& [address, call] : calls) {
    NodeStatus& node = nodes.emplace_back(NodeStatus{address});
    try {
      Connection connection = call.get();
      connection.send(encode(AskStatus{}));
      const Frame answer = connection.receive(network.timeout());
      if (!holds<StageStatus>(answer)) throw LinkError(address, "answered out of turn");
      node.stage = std::get<StageStatus>(decode(answer));
      if (!coordinator) coordinator = ask_once(connection, network.timeout());
    } catch (const LinkError& error) {
      node.trouble = error.cause();
    }
  }
  std::ranges::sort(nodes, {}, [](const NodeStatus& node) {
    return std::tuple(node.stage.state != State::running, node.stage.state == State::idle,
                      node.stage.layers, node.address);
  });
  return {nodes, coordinator};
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
                   stage.state == State::running ? std::to_string(stage.rank) : state_name(node),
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

std::string status_json(const ClusterStatus& status) {
  using Json = nlohmann::ordered_json;
  auto list = Json::array();
  for (const NodeStatus& node : status.nodes) {
    const auto& [address, stage, trouble] = node;
    auto& entry = list.emplace_back(Json{{"addr", address}, {"state", state_name(node)}});
    if (!trouble.empty()) entry["error"] = trouble;
    if (stage.state == State::idle) continue;
    if (stage.state == State::running) entry["rank"] = stage.rank;
    entry.update({{"layers", {stage.layers.begin, stage.layers.end}},
                  {"cached_tokens", stage.cached_tokens},
                  {"load", stage.load},
                  {"resident_bytes", stage.resident_bytes},
                  {"planned_bytes", stage.planned_bytes},
                  {"step_seconds", stage.measured_step_seconds},
                  {"predicted_step_seconds", stage.predicted_step_seconds},
                  {"steps", stage.steps},
                  {"expert_hits", stage.paging.hits},
                  {"expert_misses", stage.paging.misses},
                  {"expert_bytes_read", stage.paging.bytes_read}});
  }
  const Json coordinator = status.coordinator ? Json::parse(status.coordinator->json) : Json();
  return Json{{"coordinator", coordinator}, {"nodes", list}}.dump(2) + '\n';
}

void status_command(const StatusOptions& options) {
  const ClusterStatus status = ask_nodes(read_cluster(options.cluster));
  const auto& [nodes, coordinator] = status;
  print(options.json
            ? status_json(status)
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
