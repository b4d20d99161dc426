#include "runtime/pipeline/inquiry.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <list>

namespace baton {
namespace {

using State = StageStatus::State;

// The coordinator bounds every step of a retirement, and a silent connection fails by itself.
constexpr Seconds retirement_patience{24 * 3600};
constexpr Seconds look_interval{0.005};

// Throws LinkError if the worker is lost, or `patience` passes without a word.
Answer ask_through(Connection& worker, const Petition& petition, Seconds patience,
                   const Progress& progress = {}) {
  worker.send(encode(petition));
  for (;;) {
    auto answer = receive<Answer>(worker, patience);
    if (answer.outcome != Answer::Outcome::working) return answer;
    if (progress) progress(answer.text, answer.done, answer.total);
  }
}

// A coordinator that is frozen must not cost the wait once for each worker.
std::optional<Answer> ask_once(Connection& worker, Seconds patience) try {
  Answer answer = ask_through(worker, {}, patience);
  return answer.outcome == Answer::Outcome::granted ? std::optional(answer) : std::nullopt;
} catch (const LinkError&) {
  return Answer{.text = "coordinator: does not answer\n",
                .json = R"({"state":"silent","detail":"","retired":[]})"};
}

}  // namespace

const char* NodeStatus::state_name() const {
  constexpr std::array names{"idle", "loading", "running", "prefill", "standby", "unclaimed"};
  return trouble.empty() ? names.at(static_cast<int>(stage.state)) : "unreachable";
}

ClusterStatus ask_status(Network& network, const Cluster& cluster, Seconds patience) {
  std::stop_source late;
  std::vector<std::pair<std::string, std::future<Connection>>> calls;
  for (const Node& node : cluster.nodes) {
    if (!node.assumed)
      calls.emplace_back(node.address.text(), network.dial(node.address, {}, late.get_token()));
  }
  ClusterStatus status;
  for (const Instant deadline = after(patience); auto& [address, call] : calls) {
    NodeStatus& node = status.nodes.emplace_back(NodeStatus{address});
    try {
      if (call.wait_until(deadline) != std::future_status::ready)
        throw LinkError(address, "no answer within " + format_duration(patience));
      Connection connection = call.get();
      connection.send(encode(AskStatus{}));
      node.stage = receive<StageStatus>(connection, patience);
      if (!status.coordinator) status.coordinator = ask_once(connection, patience);
    } catch (const LinkError& error) {
      node.trouble = error.cause();
    }
  }
  late.request_stop();
  std::ranges::sort(status.nodes, {}, [](const NodeStatus& node) {
    return std::tuple(node.stage.state != State::running, node.stage.state == State::idle,
                      node.stage.layers, node.address);
  });
  return status;
}

std::string ClusterStatus::json() const {
  using Json = nlohmann::ordered_json;
  auto list = Json::array();
  for (const NodeStatus& node : nodes) {
    const auto& [address, stage, trouble] = node;
    auto& entry = list.emplace_back(Json{{"addr", address}, {"state", node.state_name()}});
    if (!trouble.empty()) entry["error"] = trouble;
    if (trouble.empty())
      entry["weights_received"] = {{"bytes", stage.received_bytes},
                                   {"seconds", stage.receiving_seconds}};
    if (stage.state == State::idle) continue;
    if (stage.state == State::running || stage.state == State::prefilling)
      entry["rank"] = stage.rank;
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
  const Json leader = coordinator ? Json::parse(coordinator->json) : Json();
  return Json{{"coordinator", leader}, {"nodes", list}}.dump(2, ' ', false,
                                                             Json::error_handler_t::replace) +
         '\n';
}

// Workers are tried as they answer, so that one that is down holds nothing up. A petition may be
// repeated, so the loss of the worker that carries it does no harm.
std::optional<Answer> ask_coordinator(Network& network, const Cluster& cluster,
                                      const Petition& petition, const Progress& progress,
                                      const std::stop_token& stop) {
  std::stop_source answered;
  std::list<std::future<Connection>> calls;
  for (const Node& node : cluster.nodes) {
    if (!node.assumed) calls.push_back(network.dial(node.address, {}, answered.get_token()));
  }
  bool was_let_in = false;
  std::optional<LinkError> refusal;
  while (!calls.empty()) {
    std::future<Connection> call = std::move(calls.front());
    calls.pop_front();
    if (call.wait_for(look_interval) != std::future_status::ready) {
      calls.push_back(std::move(call));
      continue;
    }
    try {
      Connection worker = call.get();
      const std::stop_callback on_stop(stop, [&] { worker.close(); });
      was_let_in = true;
      Answer answer = ask_through(worker, petition, retirement_patience, progress);
      if (answer.outcome == Answer::Outcome::no_coordinator) continue;
      answered.request_stop();
      return answer;
    } catch (const Unreachable&) {
      continue;
    } catch (const LinkError& error) {
      refusal = error;
    }
  }
  if (refusal && !was_let_in) throw LinkError(*refusal);
  return std::nullopt;
}

}  // namespace baton
