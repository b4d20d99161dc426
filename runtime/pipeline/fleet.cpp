#include "runtime/pipeline/fleet.hpp"

#include <algorithm>
#include <set>

#include "base/pause.hpp"
#include "transport/can_call.hpp"

namespace baton {
namespace {

// A dead worker is noticed within the network's timeout. These bound one that lives but is stuck.
constexpr Seconds greeting_timeout{30};
constexpr Seconds claim_timeout{600};       // it may be finishing another's steps
constexpr Seconds open_timeout{24 * 3600};  // it may be importing

// A coordinator that has just ended may not have been missed yet.
constexpr Seconds busy_patience{1};
constexpr Seconds busy_retry_delay{0.05};

bool share_cores(const Welcome& a, const Welcome& b) {
  return a.machine == b.machine && std::ranges::find_first_of(a.cpus, b.cpus) != a.cpus.end();
}

std::string explain(const Fleet::Member& member, const LinkError& loss) {
  const std::string death = member.process ? member.process->cause_of_death(Seconds(0.05)) : "";
  if (!death.empty()) return "the worker ended: " + death;
  if (member.process || !member.welcome.attached) return std::string(loss.cause());
  return "lost a worker that another baton command had started for itself; to share one, start "
         "`baton worker`";
}

Answer answer_while_starting(const Petition& petition) {
  if (petition.what != Petition::For::status)
    return {petition.asker, Answer::Outcome::refused, "the coordinator is still starting"};
  return {petition.asker, Answer::Outcome::granted, "coordinator: starting\n",
          R"({"state":"starting","detail":"","retired":[]})"};
}

}  // namespace

Fleet::Fleet(Network& network, Cluster cluster, FleetOptions options)
    : network_(network),
      cluster_(std::move(cluster)),
      options_(std::move(options)),
      on_stop_(options_.stop, [this] { wake(); }) {
  connect();
  greet();
}

void Fleet::connect() {
  std::map<std::size_t, std::future<Connection>> calls;
  for (std::size_t node = 0; node < cluster_.nodes.size(); ++node) {
    const Node& listed = cluster_.nodes[node];
    if (listed.assumed || listed.role == NodeRole::draining || listed.retired) continue;
    calls.emplace(node, network_.dial(listed.address, {}, options_.stop));
  }
  for (auto& [node, call] : calls) {
    try {
      add(node, reach(cluster_.nodes[node].address, std::move(call)));
    } catch (const Unreachable& error) {
      absences_[node] = error.cause();
      if (!options_.tolerates_absence || absences_.size() == calls.size()) throw;
    }
  }
}

Fleet::Member Fleet::reach(const Address& address, std::future<Connection> call) const {
  const auto answered = [](std::future<Connection> of) {
    return std::make_unique<Connection>(of.get());
  };
  try {
    return {nullptr, answered(std::move(call))};
  } catch (const NobodyListens&) {
    if (!address.is_loopback() || options_.worker_program.empty()) throw;
  }
  try {
    // An earlier node's worker, by another name.
    return {nullptr, answered(network_.dial(address))};
  } catch (const NobodyListens&) {
    return {std::make_unique<LocalWorker>(options_.worker_program, address),
            answered(network_.dial(address))};
  }
}

void Fleet::check_is_new(std::size_t node, const Welcome& welcome) const {
  for (const auto& [other, member] : members_) {
    if (welcome.worker != 0 && member.welcome.worker == welcome.worker)
      throw InputError("{} and {} are the same worker", name(other), name(node));
  }
}

void Fleet::greet() {
  for (const std::size_t node : nodes()) send(node, Hello{});
  for (auto& [node, welcome] : gather<Welcome>(nodes(), greeting_timeout)) {
    check_is_new(node, welcome);
    if (cluster_.nodes[node].phase == Phase::unset) {
      for (const std::size_t member : group_of(cluster_, node))
        cluster_.nodes[member].phase = welcome.phase;
    }
    members_.at(node).welcome = std::move(welcome);
  }
}

void Fleet::add(std::size_t node, Member member) {
  check_is_new(node, member.welcome);
  member.line = ++lines_;
  member.connection->subscribe([this, node, line = lines_](Arrival arrival) {
    inbox_.push({node, line, std::move(arrival)});
  });
  members_[node] = std::move(member);
}

Fleet::Member Fleet::remove(std::size_t node) {
  auto found = members_.extract(node);
  if (!found) return {};
  found.mapped().connection->subscribe([](const Arrival&) {});
  return std::move(found.mapped());
}

std::vector<std::size_t> Fleet::nodes() const {
  std::vector<std::size_t> numbers;
  numbers.reserve(members_.size());
  for (const auto& [node, member] : members_) numbers.push_back(node);
  return numbers;
}

ModelLocation Fleet::location_for(std::size_t node, const std::filesystem::path& model_file) const {
  const auto absolute = [](const std::filesystem::path& path) {
    return path.empty() ? std::string() : std::filesystem::absolute(path).string();
  };
  const std::string& folder = cluster_.nodes[node].ckpt_dir;
  const bool as_written = folder.empty() || folder.starts_with('~');
  return {absolute(model_file), as_written ? folder : absolute(cluster_.folder / folder),
          cluster_.nodes[node].cache_quota.value_or(0)};
}

void Fleet::open_model(ModelCopy ours) {
  for (const std::size_t node : nodes())
    send(node, OpenModel{location_for(node, ours.file()), ours.fingerprint});
  std::vector<std::size_t> lacking;
  for (const auto& [node, theirs] : gather<ModelOpened>(nodes(), open_timeout)) {
    members_.at(node).has_checkpoint = !theirs.path.empty();
    if (theirs.path.empty()) {
      lacking.push_back(node);
      send(node, ModelIndex{ours.file().filename(), ours.fingerprint, ours.edition,
                            cluster_.nodes[node].cache_quota.value_or(0), ours.source->index()});
    } else if (theirs.fingerprint != ours.fingerprint) {
      throw Error("{}: has a different model: its {} has fingerprint {}, and our {} has {}",
                  name(node), theirs.path, theirs.fingerprint, ours.file().string(),
                  ours.fingerprint);
    }
  }
  gather<ModelOpened>(lacking, open_timeout);
  weight_server_.reset();
  model_ = std::move(ours);
}

void Fleet::send_weights(std::size_t node, std::string label) {
  const Address& address = cluster_.nodes[node].address;
  Suppliers suppliers;
  for (const bool whole : {true, false}) {
    for (const auto& [other, member] : members_) {
      const Address& peer = cluster_.nodes[other].address;
      if (other != node && member.has_checkpoint == whole && can_call(address, peer) &&
          suppliers.peers.size() < most_suppliers)
        suppliers.peers.push_back(peer);
    }
  }
  if (!weight_server_) weight_server_.emplace(network_, *model_, options_.cache_dir);
  weight_server_->call(address, std::move(label), std::move(suppliers));
}

void Fleet::ask_to_claim(std::size_t node) {
  send(node, Claim{identity_, cluster_.failure_timeout.count()});
  members_.at(node).connection->set_timeout(cluster_.failure_timeout);
}

void Fleet::claim() {
  for (const std::size_t node : nodes()) ask_to_claim(node);
  gather<Claimed>(nodes(), claim_timeout);
}

int Fleet::threads(std::size_t node) const {
  const Welcome& own = members_.at(node).welcome;
  if (cluster_.nodes[node].threads) return *cluster_.nodes[node].threads;
  if (own.threads_chosen) return own.threads;
  const auto sharers = std::ranges::count_if(
      members_, [&](const auto& other) { return share_cores(own, other.second.welcome); });
  return std::max(1, own.threads / std::max(1, static_cast<int>(sharers)));
}

void Fleet::send(std::size_t node, const Message& message, std::uint32_t epoch) {
  const Member& member = members_.at(node);
  try {
    member.connection->send(encode(message, epoch));
  } catch (const LinkError& error) {
    inbox_.push({node, member.line, error});
  }
}

std::optional<NodeEvent> Fleet::listen(Instant deadline) {
  for (auto next = inbox_.pop(deadline); next && next->line != 0; next = inbox_.pop(deadline)) {
    const auto member = members_.find(next->node);
    if (member == members_.end() || member->second.line != next->line) continue;
    if (const auto* loss = std::get_if<LinkError>(&next->arrival))
      return Lost{next->node, explain(member->second, *loss)};
    const auto& frame = std::get<Frame>(next->arrival);
    try {
      if (!holds<CallBack>(frame) || !model_)
        return Received{next->node, frame.epoch, decode(frame)};
      send_weights(next->node, std::get<CallBack>(decode(frame)).label);
    } catch (const Error& error) {
      return Lost{next->node, error.what()};
    }
  }
  return std::nullopt;
}

// Deals with whatever may come between a request and its answer. False for anything else.
bool Fleet::set_aside(const Received& received, Instant busy_until) {
  const auto& [node, epoch, message] = received;
  if (const auto* working = std::get_if<Working>(&message)) {
    const std::string what = fmt::format("{} is {}", name(node), working->what);
    if (options_.progress) options_.progress(what, working->done, working->total);
  } else if (const auto* petition = std::get_if<Petition>(&message)) {
    send(node, answer_while_starting(*petition));
  } else if (const auto* failure = std::get_if<Failure>(&message)) {
    if (failure->cause == Failure::Cause::input)
      throw InputError("{}: {}", name(node), failure->message);
    if (failure->cause != Failure::Cause::busy || Clock::now() > busy_until)
      throw LinkError(name(node), failure->message);
    pause_for(busy_retry_delay, options_.stop);
    ask_to_claim(node);
  } else if (std::holds_alternative<Leaving>(message)) {
    throw LinkError(name(node), "the worker is stopping");
  } else {
    return std::holds_alternative<Heartbeat>(message);
  }
  return true;
}

std::map<std::size_t, Message> Fleet::gather(const std::vector<std::size_t>& nodes,
                                             std::size_t kind, Seconds timeout) {
  std::map<std::size_t, Message> replies;
  std::set<std::size_t> waiting(nodes.begin(), nodes.end());
  const Instant busy_until = after(busy_patience);
  for (const Instant deadline = after(timeout); !waiting.empty();) {
    std::optional<NodeEvent> event = listen(deadline);
    if (!event) {
      throw LinkError(name(*waiting.begin()), "no reply within " + format_duration(timeout));
    }
    if (const auto* lost = std::get_if<Lost>(&*event))
      throw LinkError(name(lost->node), lost->cause);
    auto& received = std::get<Received>(*event);
    if (set_aside(received, busy_until)) continue;
    if (received.message.index() != kind || waiting.erase(received.node) == 0) {
      throw LinkError(name(received.node), "answered out of turn");
    }
    replies.emplace(received.node, std::move(received.message));
  }
  return replies;
}

}  // namespace baton
