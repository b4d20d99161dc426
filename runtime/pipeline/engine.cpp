#include "runtime/pipeline/engine.hpp"

namespace baton {

Engine::Reply::~Reply() {
  const std::scoped_lock lock(engine_.mutex_);
  if (engine_.replies_.erase(id_) == 0) return;
  engine_.cancelled_.push_back(id_);
  engine_.pipeline_.wake();
}

std::optional<Generated> Engine::Reply::next(Instant deadline) {
  auto event = events_.pop(deadline);
  if (!event) return std::nullopt;
  if (const auto* failure = std::get_if<Error>(&*event)) throw *failure;
  return std::get<Generated>(std::move(*event));
}

Engine::Engine(Pipeline& pipeline, int queue_limit)
    : pipeline_(pipeline),
      workload_(pipeline.scheduler().workload()),
      queue_limit_(queue_limit),
      next_id_(pipeline.scheduler().next_request_id()),
      status_{.stage_busy = pipeline.stage_busy()},
      sampled_tokens_(static_cast<double>(pipeline.scheduler().counts().generated_tokens)),
      thread_([this](const std::stop_token& stop) { drive(stop); }) {}

Engine::~Engine() {
  thread_.request_stop();
  pipeline_.wake();
}

std::unique_ptr<Engine::Reply> Engine::submit(Request request) {
  request.validate(workload_);
  const std::scoped_lock lock(mutex_);
  if (status_.failure) throw Error("{}", *status_.failure);
  if (std::ssize(replies_) >= std::int64_t{workload_.streams} + queue_limit_) {
    throw QueueFull("all {} streams are taken and {} requests are waiting", workload_.streams,
                    queue_limit_);
  }
  std::unique_ptr<Reply> reply(new Reply(*this, next_id_++));
  replies_.emplace(reply->id_, reply.get());
  submitted_.push_back(std::move(request));
  pipeline_.wake();
  return reply;
}

EngineStatus Engine::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void Engine::deliver(const PipelineEvent& event) {
  if (const auto* failed = std::get_if<Failed>(&event)) {
    if (auto reply = replies_.extract(failed->request))
      reply.mapped()->events_.push(Error("{}", failed->why));
  } else if (const auto* generated = std::get_if<Generated>(&event)) {
    const auto reply = replies_.find(generated->request);
    if (reply == replies_.end()) return;
    reply->second->events_.push(*generated);
    if (generated->finish != Finish::no) replies_.erase(reply);
  }
}

void Engine::sample_rate() {
  constexpr std::size_t most_samples = 300;
  const Seconds span = Clock::now() - sampled_at_;
  if (span < Seconds(1)) return;
  sampled_at_ = Clock::now();
  const auto tokens = static_cast<double>(status_.counts.generated_tokens);
  status_.token_rates.push_back((tokens - std::exchange(sampled_tokens_, tokens)) / span.count());
  if (status_.token_rates.size() > most_samples) status_.token_rates.pop_front();
}

void Engine::drive(const std::stop_token& stop) try {
  Scheduler& scheduler = pipeline_.scheduler();
  while (!stop.stop_requested()) {
    const std::optional<PipelineEvent> event = pipeline_.poll();
    const std::scoped_lock lock(mutex_);
    // The scheduler numbers requests in the order they come, as submit() does.
    for (Request& request : std::exchange(submitted_, {})) scheduler.submit(std::move(request));
    for (const RequestId id : std::exchange(cancelled_, {})) scheduler.cancel(id);
    status_.counts = scheduler.counts();
    status_.stage_busy = pipeline_.stage_busy();
    sample_rate();
    status_.failure = pipeline_.recovery().outage();
    if (event) deliver(*event);
  }
} catch (const std::exception& error) {
  const std::scoped_lock lock(mutex_);
  status_.failure = error.what();
  for (const auto& [id, reply] : std::exchange(replies_, {}))
    reply->events_.push(Error("{}", error.what()));
  broken_.request_stop();
}

}  // namespace baton
