#include "runtime/pipeline/pipeline.hpp"

#include "planner/model_kernels.hpp"

namespace baton {
namespace {

constexpr Seconds refused_claim_delay{1};

std::optional<std::vector<Kernel>> kernels_for(const std::optional<Succession>& succession) {
  if (!succession) return std::nullopt;
  return kernels_to_measure(succession->model, succession->workload);
}

// One line for all the nodes that are being sent weights.
class TransferProgress {
 public:
  explicit TransferProgress(const Progress& progress) : progress_(progress) {}

  void hear(const Received& received) {
    const auto* beat = std::get_if<Heartbeat>(&received.message);
    const auto known = nodes_.find(received.node);
    if (beat != nullptr && beat->loading == receiving_weights) {
      nodes_[received.node] = {beat->loaded_bytes, beat->bytes_to_load};
    } else if (known != nodes_.end() && known->second.done < known->second.total &&
               (beat != nullptr || std::holds_alternative<Done>(received.message))) {
      known->second.done = known->second.total;
    } else {
      return;
    }
    Counts all;
    for (const auto& [node, counts] : nodes_)
      all = {all.done + counts.done, all.total + counts.total};
    if (progress_) progress_("sending weights", all.done, all.total);
  }

 private:
  struct Counts {
    Bytes done = 0;
    Bytes total = 0;
  };

  const Progress& progress_;
  std::map<std::size_t, Counts> nodes_;
};

}  // namespace

Pipeline::Pipeline(Fleet& fleet, const Plan& plan, const Workload& workload,
                   PipelineOptions options)
    : fleet_(fleet),
      recruiter_(fleet, options.probing, kernels_for(options.succession)),
      coordinator_(fleet.cluster(), plan, workload, std::move(options.succession),
                   std::move(options.retired)) {
  for (std::size_t node = 0; node < cluster().nodes.size(); ++node) {
    if (cluster().nodes[node].assumed && work_of(plan, node) != nullptr)
      throw InputError("{} is only assumed, so the plan cannot run", fleet_.name(node));
  }
  fleet_.claim();
  for (const std::size_t node : fleet_.nodes()) hear(Arrived{node, fleet_.threads(node)});
  for (const auto& [node, cause] : fleet_.absences()) hear(Lost{node, cause});
  start();
}

// Standbys get as long again as the stages took, and the failure timeout, before it starts without.
void Pipeline::start() {
  const Instant began = Clock::now();
  std::optional<Instant> patience;
  TransferProgress transfers(fleet_.options().progress);
  for (act(); !patience || (recovery().has_spares_loading() && Clock::now() < *patience); act()) {
    if (recovery().outage()) throw Error("{}", *recovery().outage());
    if (!patience && recovery().is_routed()) {
      patience = after(Clock::now() - began + fleet_.cluster().failure_timeout);
      continue;
    }
    std::optional<NodeEvent> event = fleet_.listen(after(Coordinator::tick));
    const auto* received = event ? std::get_if<Received>(&*event) : nullptr;
    if (received != nullptr) transfers.hear(*received);
    const auto* failure = received != nullptr ? std::get_if<Failure>(&received->message) : nullptr;
    if (failure != nullptr && failure->cause == Failure::Cause::input)
      throw InputError("{}: {}", fleet_.name(received->node), failure->message);
    event ? hear(std::move(*event)) : claim_recruits();
  }
}

void Pipeline::hear(NodeEvent event) {
  const std::size_t node = std::visit([](const auto& held) { return held.node; }, event);
  if (claiming_.contains(node)) return hear_from_recruit(node, event);
  coordinator_.take(std::move(event), Clock::now());
}

void Pipeline::claim_recruits() {
  while (auto recruit = recruiter_.take()) {
    const std::size_t node = recruit->node;
    if (recruit->measured) unreported_[node] = std::move(*recruit->measured);
    try {
      fleet_.add(node, std::move(recruit->member));
      claiming_[node] = {node, recruit->threads};
      fleet_.ask_to_claim(node);
    } catch (const InputError& error) {
      fleet_.options().log(error.what());
    }
  }
}

void Pipeline::hear_from_recruit(std::size_t node, const NodeEvent& event) {
  const auto* received = std::get_if<Received>(&event);
  if (received == nullptr || std::holds_alternative<Failure>(received->message))
    return drop({node, refused_claim_delay});
  if (!std::holds_alternative<Claimed>(received->message)) return;
  Arrived arrived = std::move(claiming_.extract(node).mapped());
  if (auto measured = unreported_.extract(node)) arrived.measured = std::move(measured.mapped());
  coordinator_.take(std::move(arrived), Clock::now());
}

void Pipeline::drop(const Drop& order) {
  claiming_.erase(order.node);
  Fleet::Member member = fleet_.remove(order.node);
  const Node& node = fleet_.cluster().nodes[order.node];
  if (!order.call_after || node.assumed || node.role == NodeRole::draining)
    return recruiter_.give_up(order.node);
  recruiter_.seek(order.node, *order.call_after, std::move(member.process));
}

void Pipeline::act() {
  const auto perform = [&]<typename Kind>(Kind& action) {
    if constexpr (std::same_as<Kind, Send>) {
      fleet_.send(action.node, action.message, action.epoch);
    } else if constexpr (std::same_as<Kind, Drop>) {
      drop(action);
    } else if constexpr (std::same_as<Kind, Note>) {
      fleet_.options().log(action.text);
    } else {
      undelivered_.push_back(std::move(action));
    }
  };
  for (Action& action : coordinator_.advance(Clock::now())) std::visit(perform, action);
}

std::optional<PipelineEvent> Pipeline::poll() {
  if (undelivered_.empty()) act();  // the scheduler may have new requests
  if (undelivered_.empty()) {
    std::optional<NodeEvent> event = fleet_.listen(after(Coordinator::tick));
    event ? hear(std::move(*event)) : claim_recruits();
    act();
  }
  if (undelivered_.empty()) return std::nullopt;
  PipelineEvent first = std::move(undelivered_.front());
  undelivered_.pop_front();
  return first;
}

std::optional<PipelineEvent> Pipeline::next() {
  while (!scheduler().idle() || !undelivered_.empty()) {
    std::optional<PipelineEvent> event = poll();
    if (!event) continue;
    if (const auto* failed = std::get_if<Failed>(&*event)) throw Error("{}", failed->why);
    return event;
  }
  return std::nullopt;
}

std::vector<Token> Pipeline::generate(Request request) {
  BATON_ASSERT(scheduler().idle());
  scheduler().submit(std::move(request));
  std::vector<Token> reply;
  while (const auto event = next()) {
    const auto* generated = std::get_if<Generated>(&*event);
    if (generated != nullptr && generated->token) reply.push_back(*generated->token);
  }
  return reply;
}

}  // namespace baton
