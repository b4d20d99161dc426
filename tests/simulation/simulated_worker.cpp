#include "tests/simulation/simulated_worker.hpp"

namespace baton::testing {
namespace {

constexpr Seconds heartbeat_interval{0.25};

}  // namespace

SimulatedWorker::SimulatedWorker(World& world, SimulatedNetwork& network, Host node,
                                 MakeBlock make_block)
    : world_(world), network_(network), node_(node), make_block_(std::move(make_block)) {
  network_.listen(node, std::bind_front(&SimulatedWorker::accept, this));
}

void SimulatedWorker::kill(bool cleanly) {
  if (std::exchange(alive_, false)) network_.crash(node_, cleanly);
}

void SimulatedWorker::drain() {
  post({[this] { host_.drain(); }});
}

void SimulatedWorker::heal() {
  hang_ = running_left_ = {};
  fails_load_ = false;
}

void SimulatedWorker::leave() {
  later({}, [this] { kill(true); });
}

void SimulatedWorker::log(std::string_view line) {
  if (world_.trace) world_.trace(fmt::format("worker {}: {}", node_, line));
}

// Nothing happens in a process that is frozen or dead.
void SimulatedWorker::later(Seconds wait, std::function<void()> event) {
  world_.later(wait, [self = shared_from_this(), event = std::move(event)] {
    if (!self->alive_) return;
    self->network_.is_frozen(self->node_) ? self->later(Seconds(0.1), event) : event();
  });
}

void SimulatedWorker::post(Task task) {
  tasks_.push_back(std::move(task));
  if (!running_) start_next();
}

void SimulatedWorker::start_next() {
  running_.reset();
  if (tasks_.empty()) return;
  running_ = std::move(tasks_.front());
  tasks_.pop_front();
  running_for_ = {};
  running_left_ = running_->is_step ? world_.time_between(0.002, 0.04) + std::exchange(hang_, {})
                                    : Seconds(0.0001);
  finish_task();
}

void SimulatedWorker::finish_task() {
  const Seconds slice = std::min(running_left_, heartbeat_interval);
  running_left_ -= slice;
  running_for_ += slice;
  later(slice, [this] {
    if (running_left_ > Seconds()) {
      if (coordinator_) tell(*coordinator_, Heartbeat{running_for_.count(), 1}, 0);
      return finish_task();
    }
    for (const Task& urgent : std::exchange(urgent_tasks_, {})) urgent.work();
    running_->work();
    start_next();
  });
}

void SimulatedWorker::accept(const std::string& label, const SocketPtr& socket) {
  if (expected_.erase(label) > 0) return attach(label, socket);
  if (!label.empty()) {
    unclaimed_[label] = socket;
    return;
  }
  const ClientId client = ++last_client_;
  clients_[client] = socket;
  network_.subscribe(socket, [=, this](Arrival arrival) {
    auto* frame = std::get_if<Frame>(&arrival);
    if (frame == nullptr) return post({[=, this] { host_.on_client_lost(client); }});
    take_order(client, std::move(*frame));
  });
}

void SimulatedWorker::take_order(ClientId client, Frame frame) {
  if (holds<Answer>(frame)) return on_answer(std::get<Answer>(decode(frame)));
  if (holds<Load>(frame)) {
    auto load = std::get<Load>(decode(frame));
    alter_load(load);
    frame = encode(load, frame.epoch);
  }
  Task task{[=, this] { host_.on_order(client, frame); }, holds<Step>(frame)};
  holds<Skip>(frame) ? urgent_tasks_.push_back(std::move(task)) : post(std::move(task));
}

bool SimulatedWorker::pass_on(const Petition& petition) {
  const bool can = alive_ && coordinator_ && !network_.is_frozen(node_);
  if (can) tell(*coordinator_, petition, 0);
  return can;
}

void SimulatedWorker::tell(ClientId client, const Message& message, std::uint32_t epoch) {
  Message told = message;
  // The host times steps by the real clock, which a seed cannot replay.
  if (auto* result = std::get_if<StepResult>(&told))
    result->stage_seconds = {world_.chance(0.2) ? 1.0F : 0.02F};
  network_.send(*clients_.at(client), encode(told, epoch));
}

bool SimulatedWorker::adopt(ClientId client, const Claim& claim) {
  coordinator_ = client;
  claim_ = claim;
  return true;
}

void SimulatedWorker::dismiss(ClientId client) {
  network_.close(*clients_.at(client));
  if (coordinator_ == client) coordinator_.reset();
}

void SimulatedWorker::take_from_link(const std::string& label, Arrival arrival) {
  const bool is_step =
      std::holds_alternative<Frame>(arrival) && holds<Step>(std::get<Frame>(arrival));
  const auto work = [=, this, arrival = std::move(arrival)] {
    if (!strands_.contains(label)) return;
    const Strand strand = strands_.at(label);
    const auto* frame = std::get_if<Frame>(&arrival);
    if (frame == nullptr)
      return host_.on_link_lost(strand.link, std::get<LinkError>(arrival).cause(),
                                strand.peer.text());
    if (drops_skipped_steps && is_step && std::get<Step>(decode(*frame)).skipped) return;
    host_.on_link_frame(strand.link, *frame);
  };
  post({work, is_step});
}

std::vector<std::string> SimulatedWorker::labels_of(Ticket link) const {
  std::vector<std::string> labels;
  for (const auto& [label, strand] : strands_) {
    if (strand.link == link) labels.push_back(label);
  }
  return labels;
}

void SimulatedWorker::attach(const std::string& label, const SocketPtr& socket) {
  post({[=, this] {
    if (!strands_.contains(label)) return socket ? network_.close(*socket) : void();
    Strand& strand = strands_.at(label);
    if (!socket || !socket->open)
      return host_.on_link_lost(strand.link, "no answer", strand.peer.text());
    strand.socket = socket;
    network_.subscribe(socket, std::bind_front(&SimulatedWorker::take_from_link, this, label));
    const auto is_up = [&](const std::string& one) { return strands_.at(one).socket != nullptr; };
    if (std::ranges::all_of(labels_of(strand.link), is_up)) host_.on_link_up(strand.link);
  }});
}

void SimulatedWorker::open_strand(const std::string& label, Ticket link, const Address& peer,
                                  bool dials) {
  strands_[label] = {link, peer};
  if (dials)
    return network_.dial(node_, peer.port - 1, label,
                         std::bind_front(&SimulatedWorker::attach, this, label));
  if (auto call = unclaimed_.extract(label)) return attach(label, call.mapped());
  expected_.insert(label);
  later(2 * SimulatedNetwork::timeout, [=, this] {
    if (expected_.erase(label) > 0) attach(label, nullptr);
  });
}

void SimulatedWorker::open_link(const Connect& order) {
  const Ticket link = order.link;
  const auto label = [&](int rank) {
    return fmt::format("{}/{}/{}", claim_.coordinator, link, rank);
  };
  if (order.end == Connect::End::both) {
    strands_[label(0)] = {link};
    return post({[=, this] { host_.on_link_up(link); }});
  }
  if (order.end != Connect::End::joins)
    return open_strand(label(0), link, order.peer, order.end == Connect::End::dials);
  if (order.rank > 0) return open_strand(label(order.rank), link, order.members[0], true);
  for (int rank = 1; rank < std::ssize(order.members); ++rank)
    open_strand(label(rank), link, order.members[rank], false);
}

void SimulatedWorker::send(Ticket link, const Message& message, std::uint32_t epoch) {
  for (const std::string& label : labels_of(link)) {
    const SocketPtr& socket = strands_.at(label).socket;
    socket ? network_.send(*socket, encode(message, epoch))
           : take_from_link(label, encode(message, epoch));
  }
}

void SimulatedWorker::close_link(Ticket link) {
  for (const std::string& label : labels_of(link)) {
    if (const SocketPtr socket = strands_.extract(label).mapped().socket) network_.close(*socket);
  }
}

void SimulatedWorker::load(std::uint64_t job, const BlockSpec& spec, Blocks /*replaced*/) {
  later(world_.time_between(0.05, 2), [=, this] {
    post({[=, this] {
      if (cancelled_.contains(job)) return;
      std::exchange(fails_load_, false)
          ? host_.on_load_failed(job, {Failure::Cause::own, "the disk failed"})
          : host_.on_loaded(job, make_block_(spec));
    }});
  });
}

}  // namespace baton::testing
