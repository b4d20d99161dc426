#include "runtime/pipeline/fleet.hpp"

#include <algorithm>
#include <set>

namespace baton {
namespace {

// A dead worker is noticed within the network's timeout. These bound one that lives but is stuck.
constexpr Seconds greeting_timeout{30};
constexpr Seconds open_timeout{24 * 3600};  // it may be downloading

// How long a report about a neighbour waits for word from the neighbour itself.
constexpr Seconds blame_delay{1};

bool share_cores(const Welcome& a, const Welcome& b) {
  return a.machine == b.machine && std::ranges::find_first_of(a.cpus, b.cpus) != a.cpus.end();
}

}  // namespace

Fleet::Fleet(Network& network, Cluster cluster, FleetOptions options)
    : cluster_(std::move(cluster)), options_(std::move(options)) {
  connect(network);
  greet();
}

void Fleet::connect(Network& network) {
  std::map<std::size_t, std::future<Connection>> calls;
  for (std::size_t node = 0; node < cluster_.nodes.size(); ++node) {
    const Node& listed = cluster_.nodes[node];
    if (listed.assumed || listed.role == NodeRole::draining) continue;
    calls.emplace(node, network.dial(listed.address));
  }
  for (auto& [node, call] : calls) {
    members_.emplace(node, reach(network, cluster_.nodes[node].address, std::move(call)))
        .first->second.connection.subscribe(
            [this, from = node](Arrival arrival) { inbox_.push({from, std::move(arrival)}); });
  }
}

Fleet::Member Fleet::reach(Network& network, const Address& address,
                           std::future<Connection> call) const {
  try {
    return {nullptr, call.get()};
  } catch (const NobodyListens&) {
    if (!address.is_loopback() || options_.worker_program.empty()) throw;
  }
  try {
    return {nullptr, network.dial(address).get()};  // an earlier node's worker, by another name
  } catch (const NobodyListens&) {
    return {std::make_unique<LocalWorker>(options_.worker_program, address),
            network.dial(address).get()};
  }
}

void Fleet::greet() {
  for (const std::size_t node : nodes()) send(node, Hello{});
  std::map<std::uint64_t, std::size_t> node_of_worker;
  for (auto& [node, welcome] : gather<Welcome>(nodes(), greeting_timeout)) {
    const auto [first, is_new] = node_of_worker.emplace(welcome.worker, node);
    if (!is_new) throw InputError("{} and {} are the same worker", name(first->second), name(node));
    members_.at(node).welcome = std::move(welcome);
  }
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
  return {cluster_.model, absolute(model_file),
          as_written ? folder : absolute(cluster_.folder / folder)};
}

void Fleet::open_model(const TensorSource& model) {
  const std::filesystem::path& file = model.index().files.front();
  for (const std::size_t node : nodes()) send(node, OpenModel{location_for(node, file)});
  const std::string ours = model.fingerprint();
  for (const auto& [node, theirs] : gather<ModelOpened>(nodes(), open_timeout)) {
    if (theirs.fingerprint == ours) continue;
    throw Error("{}: has a different model: its {} has fingerprint {}, and our {} has {}",
                name(node), theirs.path, theirs.fingerprint, file.string(), ours);
  }
}

int Fleet::threads(std::size_t node) const {
  const Welcome& own = members_.at(node).welcome;
  if (cluster_.nodes[node].threads) return *cluster_.nodes[node].threads;
  if (own.threads_chosen) return own.threads;
  const auto sharers = std::ranges::count_if(
      members_, [&](const auto& other) { return share_cores(own, other.second.welcome); });
  return std::max(1, own.threads / std::max(1, static_cast<int>(sharers)));
}

void Fleet::keep_only(const std::vector<std::size_t>& nodes) {
  std::erase_if(members_,
                [&](const auto& member) { return std::ranges::count(nodes, member.first) == 0; });
}

void Fleet::send(std::size_t node, const Message& message, std::uint32_t epoch) {
  try {
    members_.at(node).connection.send(encode(message, epoch));
  } catch (const LinkError&) {
    // This node may only have lost a neighbour. What has arrived says where the failure began, and
    // receive() throws it; a wake() among the arrivals must not end the search.
    for (const Instant deadline = after(blame_delay); Clock::now() < deadline;) receive(deadline);
    throw;
  }
}

LinkError Fleet::explain(const Member& member, const LinkError& loss) {
  const std::string death = member.process ? member.process->cause_of_death() : "";
  if (!death.empty()) return {loss.peer(), "the worker ended: " + death};
  if (member.process || !member.welcome.attached) return loss;
  return {loss.peer(),
          "lost a worker that another baton command had started for itself; to share one, start "
          "`baton worker`"};
}

std::optional<Fleet::Received> Fleet::next_message(Instant deadline) {
  while (auto next = inbox_.pop(deadline)) {
    const auto& [node, arrival] = *next;
    if (node == nobody) break;
    const auto member = members_.find(node);
    if (member == members_.end()) continue;
    if (const auto* lost = std::get_if<LinkError>(&arrival)) {
      throw explain(member->second, *lost);
    }
    const auto& frame = std::get<Frame>(arrival);
    try {
      return Received{node, frame.epoch, decode(frame)};
    } catch (const Error& error) {
      throw LinkError(name(node), error.what());
    }
  }
  return std::nullopt;
}

std::optional<Fleet::Received> Fleet::receive(Instant deadline) {
  auto received = next_message(deadline);
  if (const auto* failure = received ? std::get_if<Failure>(&received->message) : nullptr) {
    fail(received->node, *failure);
  }
  return received;
}

// One failure brings down the whole chain. Each stage that only lost a neighbour is set aside, so
// that the error names the node where it began.
void Fleet::fail(std::size_t node, const Failure& failure) {
  if (failure.cause == Failure::Cause::input)
    throw InputError("{}: {}", name(node), failure.message);
  if (failure.cause != Failure::Cause::neighbour) throw LinkError(name(node), failure.message);
  members_.erase(node);
  const Instant deadline = after(blame_delay);
  while (!members_.empty() && Clock::now() < deadline) {
    const auto next = next_message(deadline);
    const auto* other = next ? std::get_if<Failure>(&next->message) : nullptr;
    if (other == nullptr) continue;
    if (other->cause != Failure::Cause::neighbour) fail(next->node, *other);
    members_.erase(next->node);
  }
  throw LinkError(name(node), "cannot reach " + failure.message);
}

std::map<std::size_t, Message> Fleet::gather(const std::vector<std::size_t>& nodes,
                                             std::size_t kind, Seconds timeout) {
  std::map<std::size_t, Message> replies;
  std::set<std::size_t> waiting(nodes.begin(), nodes.end());
  for (const Instant deadline = after(timeout); !waiting.empty();) {
    auto received = receive(deadline);
    if (!received) {
      throw LinkError(name(*waiting.begin()), "no reply within " + format_duration(timeout));
    }
    if (const auto* working = std::get_if<Working>(&received->message)) {
      const std::string what = fmt::format("{} is {}", name(received->node), working->what);
      if (options_.progress) options_.progress(what, working->done, working->total);
      continue;
    }
    if (received->message.index() != kind || waiting.erase(received->node) == 0) {
      throw LinkError(name(received->node), "answered out of turn");
    }
    replies.emplace(received->node, std::move(received->message));
  }
  return replies;
}

}  // namespace baton
