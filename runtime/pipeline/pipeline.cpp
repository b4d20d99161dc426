#include "runtime/pipeline/pipeline.hpp"

#include "base/random_id.hpp"
#include "planner/objective.hpp"

namespace baton {
namespace {

// A fleet carries one plan, so there is one epoch.
constexpr std::uint32_t epoch = 1;

// A dead worker is noticed within the network's timeout. These bound one that lives but is stuck.
constexpr Seconds least_timeout{600};
constexpr double slowest_load_bytes_per_second = 5e6;

BlockSpec block_of(const Stage& stage, int world_size, const Workload& workload, int threads) {
  BlockSpec block{.layers = stage.layers,
                  .role = role_of_rank(stage.rank, world_size),
                  .workload = workload,
                  .threads = threads};
  for (const DeviceSpan& span : stage.devices) {
    block.layer_devices.insert(block.layer_devices.end(), span.layers.size(), span.device);
  }
  if (!stage.head_device.empty()) block.head_device = stage.head_device;
  return block;
}

}  // namespace

Pipeline::Pipeline(Fleet& fleet, const Plan& plan, const Workload& workload)
    : fleet_(fleet),
      scheduler_(batched(workload, plan.decode_batch), static_cast<int>(plan.stages.size()),
                 plan.decode_batch),
      step_timeout_(least_timeout + Seconds(plan.seconds_per_token * workload.micro_batch)),
      stage_busy_(plan.stages.size()) {
  const auto world_size = static_cast<int>(plan.stages.size());
  Load load{.group = fmt::format("{:016x}", random_id()),
            .members = std::vector<Address>(world_size)};
  Bytes largest = 0;
  for (const Stage& stage : plan.stages) {
    if (fleet_.cluster().nodes.at(stage.node).assumed) {
      throw InputError("{} is only assumed, so the plan cannot run", stage.address.text());
    }
    nodes_.push_back(stage.node);
    load.members.at(stage.rank) = stage.address;
    largest = std::max(largest, stage.weight_bytes);
  }
  for (const Stage& stage : plan.stages) {
    load.rank = stage.rank;
    load.block = block_of(stage, world_size, batched(workload, plan.decode_batch),
                          fleet_.threads(stage.node));
    load.block.requantised_to = plan.requantised_to;
    load.planned_bytes = stage.resident_bytes - stage.vram_bytes;
    load.predicted_step_seconds = stage.seconds;
    load.precision = fleet_.cluster().nodes[stage.node].precision;
    fleet_.send(stage.node, load, epoch);
  }
  fleet_.keep_only(nodes_);
  fleet_.gather<Loaded>(nodes_, least_timeout + Seconds(static_cast<double>(largest) /
                                                        slowest_load_bytes_per_second));
}

void Pipeline::feed() {
  if (const Skip skip{scheduler_.take_useless_steps()}; !skip.steps.empty()) {
    for (const std::size_t node : nodes_) fleet_.send(node, skip, epoch);
  }
  while (auto step = scheduler_.next_step()) {
    fleet_.send(nodes_.front(), std::move(*step), epoch);
    last_progress_ = Clock::now();
  }
}

void Pipeline::take(const StepResult& result) {
  last_progress_ = Clock::now();
  for (std::size_t i = 0; i < std::min(stage_busy_.size(), result.stage_seconds.size()); ++i) {
    stage_busy_[i] += Seconds(result.stage_seconds[i]);
  }
  for (Generated& generated : scheduler_.complete(result))
    undelivered_.push_back(std::move(generated));
  feed();  // the stages get their next steps before anyone hears of these tokens
}

std::optional<PipelineEvent> Pipeline::poll() {
  if (undelivered_.empty()) {
    feed();
    if (scheduler_.idle()) last_progress_ = Clock::now();
    const Instant deadline = after(step_timeout_ - (Clock::now() - last_progress_));
    auto received = fleet_.receive(deadline);
    if (!received && !scheduler_.idle() && Clock::now() >= deadline) {
      throw Error("no step came through within {}", format_duration(step_timeout_));
    }
    if (!received || received->epoch != epoch) return std::nullopt;
    if (auto* row = std::get_if<LogitsRow>(&received->message)) return std::move(*row);
    const auto* result = std::get_if<StepResult>(&received->message);
    if (result == nullptr || received->node != nodes_.back()) {
      throw LinkError(fleet_.name(received->node), "spoke out of turn");
    }
    take(*result);
  }
  if (undelivered_.empty()) return std::nullopt;
  Generated first = std::move(undelivered_.front());
  undelivered_.pop_front();
  return first;
}

std::optional<PipelineEvent> Pipeline::next() {
  while (!scheduler_.idle() || !undelivered_.empty()) {
    if (auto event = poll()) return event;
  }
  return std::nullopt;
}

std::vector<Token> Pipeline::generate(Request request) {
  BATON_ASSERT(scheduler_.idle());
  scheduler_.submit(std::move(request));
  std::vector<Token> reply;
  while (const auto event = next()) {
    const auto* generated = std::get_if<Generated>(&*event);
    if (generated != nullptr && generated->token) reply.push_back(*generated->token);
  }
  return reply;
}

}  // namespace baton
