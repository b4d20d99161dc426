#include "tests/simulation/simulated_coordinator.hpp"

namespace baton::testing {

SimulatedCoordinator::SimulatedCoordinator(World& world, SimulatedNetwork& network,
                                           const Succession& setting, const Plan& plan,
                                           RetiredList retired)
    : world_(world),
      network_(network),
      host_(setting.cluster.nodes.size()),
      identity_(world.pick(1, 1 << 30)),
      lines_(host_),
      logic_(setting.cluster, plan, setting.workload, setting, std::move(retired)) {
  for (std::size_t node = 0; node < host_; ++node) {
    if (!setting.cluster.nodes[node].retired) unanswered_.insert(node);
  }
}

void SimulatedCoordinator::start() {
  for (const std::size_t node : unanswered_) call(node, {});
  tick();
}

void SimulatedCoordinator::kill(bool cleanly) {
  alive_ = false;
  network_.crash(host_, cleanly);
}

void SimulatedCoordinator::later(Seconds wait, std::function<void()> event) {
  world_.later(wait, [self = shared_from_this(), event = std::move(event)] {
    if (self->alive_) event();
  });
}

void SimulatedCoordinator::tick() {
  if (!network_.is_frozen(host_)) advance();
  later(Coordinator::tick, [this] { tick(); });
}

void SimulatedCoordinator::hang_up(std::size_t node) {
  Line& line = lines_[node];
  if (line.socket) network_.close(*line.socket);
  line = {.calls = line.calls + 1};
}

void SimulatedCoordinator::call(std::size_t node, Seconds delay) {
  const auto answered = [=, this, call = lines_[node].calls](const SocketPtr& socket) {
    if (lines_[node].calls != call) return socket ? network_.close(*socket) : void();
    if (!socket) return miss(node);
    lines_[node].socket = socket;
    network_.subscribe(socket, std::bind_front(&SimulatedCoordinator::hear, this, node));
    network_.send(*socket, encode(Claim{identity_}));
  };
  later(delay, [=, this] { network_.dial(host_, node, {}, answered); });
}

void SimulatedCoordinator::miss(std::size_t node) {
  hang_up(node);
  if (has_started()) return call(node, Seconds(0.5));
  logic_.take(Lost{node, "was not there at the start"}, world_.now());
  note_answered(node);
}

void SimulatedCoordinator::hear(std::size_t node, Arrival arrival) {
  const auto* frame = std::get_if<Frame>(&arrival);
  if (lines_[node].claimed) {
    if (!has_started()) return early_.push_back({node, std::move(arrival)});
    if (frame != nullptr) return take(Received{node, frame->epoch, decode(*frame)});
    return take(Lost{node, std::string(std::get<LinkError>(arrival).cause())});
  }
  if (frame == nullptr || holds<Failure>(*frame)) return miss(node);
  if (!holds<Claimed>(*frame)) return;
  lines_[node].claimed = true;
  logic_.take(Arrived{node}, world_.now());
  note_answered(node);
}

void SimulatedCoordinator::note_answered(std::size_t node) {
  unanswered_.erase(node);
  if (!has_started()) return;
  advance();
  for (auto& [from, arrival] : std::exchange(early_, {})) {
    if (lines_[from].claimed) hear(from, std::move(arrival));
  }
}

void SimulatedCoordinator::take(NodeEvent event) {
  logic_.take(std::move(event), world_.now());
  advance();
}

void SimulatedCoordinator::advance() {
  if (!has_started()) return;
  for (const Action& action : logic_.advance(world_.now())) {
    if (const auto* send = std::get_if<Send>(&action)) {
      const Line& line = lines_[send->node];
      if (!line.claimed) throw Error("sent to node {}, which is not claimed", send->node);
      network_.send(*line.socket, encode(send->message, send->epoch));
    } else if (const auto* drop = std::get_if<Drop>(&action)) {
      hang_up(drop->node);
      if (drop->call_after) call(drop->node, *drop->call_after);
    } else {
      on_output(action);
    }
  }
}

}  // namespace baton::testing
