#include "runtime/pipeline/worker_session.hpp"

#include "probe/devices.hpp"
#include "probe/host.hpp"
#include "probe/probe.hpp"
#include "runtime/model/model_runner.hpp"
#include "runtime/pipeline/link_meter.hpp"

namespace baton {
namespace {

constexpr Seconds progress_interval{1};

}  // namespace

WorkerSession::WorkerSession(WorkerContext& worker, Connection coordinator)
    : worker_(worker), coordinator_(std::move(coordinator)) {
  coordinator_.subscribe([this](Arrival arrival) {
    if (std::holds_alternative<LinkError>(arrival)) coordinator_gone_.request_stop();
    auto* frame = std::get_if<Frame>(&arrival);
    if (frame != nullptr && holds<Skip>(*frame)) return skips_.push(std::move(*frame));
    inbox_.push(std::move(arrival));
  });
  thread_ = std::jthread([this] { serve(); });
}

WorkerSession::~WorkerSession() {
  coordinator_gone_.request_stop();
  inbox_.push(LinkError(coordinator_.peer(), "the worker is stopping"));
}

// Waiting needs no deadline here: a silent peer's connection fails, and that arrives too.
void WorkerSession::serve() {
  try {
    for (Arrival next = inbox_.pop(); !coordinator_gone_.stop_requested(); next = inbox_.pop()) {
      if (const auto* lost = std::get_if<LinkError>(&next)) throw *lost;
      handle(std::get<Frame>(next));
    }
  } catch (const LinkError& error) {
    report(Failure::Cause::neighbour, error.what());
  } catch (const InputError& error) {
    report(Failure::Cause::input, error.what());
  } catch (const std::bad_alloc&) {
    report(Failure::Cause::own, "out of memory");
  } catch (const std::exception& error) {
    report(Failure::Cause::own, error.what());
  }
  coordinator_.close();
  group_.reset();
  if (lease_) worker_.meter.stop();
  if (stage_) worker_.options.log("released its layers");
  stage_.reset();
  model_.reset();
  return_free_memory();
  lease_ = {};
  ended_ = true;
}

void WorkerSession::report(Failure::Cause cause, const char* message) {
  if (coordinator_gone_.stop_requested()) return;
  // A neighbour leaving is also how every good run ends.
  if (cause != Failure::Cause::neighbour) worker_.options.log(message);
  try {
    coordinator_.send(encode(Failure{cause, message}, epoch_));
  } catch (const LinkError&) {
    return;  // nobody is left to tell
  }
}

void WorkerSession::handle(const Frame& frame) {
  Message message = decode(frame);
  if (auto* step = std::get_if<Step>(&message); step != nullptr && stage_) {
    if (frame.epoch == epoch_) run(std::move(*step));
  } else if (std::holds_alternative<Hello>(message)) {
    coordinator_.send(encode(welcome()));
  } else if (const auto* open = std::get_if<OpenModel>(&message); open != nullptr && !stage_) {
    coordinator_.send(encode(open_model(*open)));
  } else if (const auto* measure = std::get_if<Probe>(&message)) {
    coordinator_.send(encode(probe(*measure)));
  } else if (std::holds_alternative<AskStatus>(message)) {
    coordinator_.send(encode(worker_.meter.status()));
  } else if (const auto* link = std::get_if<MeasureLink>(&message)) {
    coordinator_.send(encode(measure_link(worker_.network, link->address)));
  } else if (const auto* ping = std::get_if<Ping>(&message)) {
    if (ping->wants_reply) coordinator_.send(encode(Pong{}));
  } else if (const auto* request = std::get_if<Load>(&message); request != nullptr && !stage_) {
    load(*request, frame.epoch);
    coordinator_.send(encode(Loaded{}, epoch_));
  } else {
    throw Error("message {} came out of turn", frame.kind);
  }
}

Welcome WorkerSession::welcome() const {
  const std::vector<int> cpus = allowed_cpus();
  return {.worker = worker_.identity,
          .machine = machine_identity(),
          .host = host_name(),
          .build = build_description(),
          .cpus = cpus,
          .threads = worker_.options.threads.value_or(useful_threads(cpus)),
          .threads_chosen = worker_.options.threads.has_value(),
          .attached = worker_.options.attached};
}

ModelOpened WorkerSession::open_model(const OpenModel& request) {
  Instant due = after(progress_interval);
  const auto progress = [&](std::string_view what, Bytes done, Bytes total) {
    if (coordinator_gone_.stop_requested()) throw Error("cancelled");
    if (Clock::now() < due) return;
    due = after(progress_interval);
    coordinator_.send(encode(Working{std::string(what), done, total}));
  };
  const auto path =
      request.location.resolve({.cache = worker_.options.cache_dir, .progress = progress});
  TensorIndex index = read_gguf_index(path);
  std::erase_if(index.metadata.values,
                [](const auto& entry) { return entry.first.starts_with("tokenizer."); });
  model_.emplace(std::move(index));
  return_free_memory();
  return {path.string(), model_->fingerprint()};
}

NodeCaps WorkerSession::probe(const Probe& request) const {
  const auto place = model_ ? model_->index().files.front()
                            : request.location.likely_place(worker_.options.cache_dir);
  NodeCaps caps = probe_node({.threads = request.threads,
                              .checkpoint = place,
                              .kernels = request.kernels,
                              .duration = Seconds(request.seconds)});
  caps.has_checkpoint = place.extension() == ".gguf";
  return_free_memory();
  return caps;
}

void WorkerSession::load(const Load& request, std::uint32_t epoch) {
  // The last coordinator's session may still be finishing a step.
  lease_ = std::unique_lock(worker_.stage_lease, worker_.network.timeout());
  if (!lease_) throw Error("busy with another coordinator");
  epoch_ = epoch;
  group_.emplace(worker_.network, worker_.listener,
                 GroupSpec{request.group, request.members, request.rank, Topology::chain},
                 coordinator_gone_.get_token());
  group_->barrier(4 * worker_.network.timeout());  // no rank loads unless all can reach each other

  const Instant start = Clock::now();
  if (worker_.options.make_block) {
    stage_.emplace(worker_.options.make_block(request.block), request);
  } else {
    if (!model_) throw Error("was asked to load before a model was opened");
    stage_.emplace(
        std::make_unique<ModelRunner>(*model_, request.block, coordinator_gone_.get_token()),
        request);
  }
  return_free_memory();
  for (const int neighbour : {request.rank - 1, request.rank + 1}) {
    if (neighbour < 0 || neighbour == group_->world_size()) continue;
    group_->link(neighbour).subscribe([this](Arrival arrival) { inbox_.push(std::move(arrival)); });
  }
  worker_.meter.start(request);
  worker_.options.log(fmt::format("rank {} of {}: loaded layers {} in {}", request.rank,
                                  group_->world_size(), request.block.layers.text(),
                                  format_duration(Clock::now() - start)));
}

void WorkerSession::run(Step step) {
  while (const auto frame = skips_.try_pop()) {
    const auto skip = std::get<Skip>(decode(*frame));
    skipped_steps_.insert(skip.steps.begin(), skip.steps.end());
  }
  step.skipped |= skipped_steps_.contains(step.id);
  skipped_steps_.erase(skipped_steps_.begin(), skipped_steps_.upper_bound(step.id));

  const bool is_decode = !step.skipped && step.batch.tokens.size() == step.batch.runs.size();
  Connection& next = group_->rank() > 0 ? group_->link(group_->rank() - 1) : coordinator_;
  const auto emit = [&](const Message& message) { next.send(encode(message, epoch_)); };
  worker_.meter.note_step(stage_->run(std::move(step), emit), is_decode);
}

}  // namespace baton
