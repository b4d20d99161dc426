#include "runtime/pipeline/worker_session.hpp"

#include "probe/devices.hpp"
#include "probe/host.hpp"
#include "probe/memory_stream.hpp"
#include "probe/probe.hpp"
#include "runtime/pipeline/link_meter.hpp"
#include "runtime/rpc/driven_block.hpp"

namespace baton {
namespace {

constexpr Seconds progress_interval{1};

}  // namespace

WorkerSession::WorkerSession(WorkerContext& worker, ClientId id, Connection connection)
    : worker_(worker), client_(new Client{id, std::move(connection)}) {
  worker_.stage.add_client(client_);
  client_->connection.subscribe([this](Arrival arrival) {
    auto* frame = std::get_if<Frame>(&arrival);
    if (frame == nullptr) return client_->end_session();
    holds_order(*frame) ? worker_.stage.take_order(client_->id, std::move(*frame))
                        : client_->requests.push(std::move(*frame));
  });
  thread_ = std::jthread([this] { serve(); });
}

// Waiting needs no deadline here: a silent peer's connection fails, which ends the session.
void WorkerSession::serve() {
  try {
    while (std::optional<Frame> frame = client_->requests.pop()) {
      if (!client_->gone.stop_requested()) handle(std::move(*frame));
    }
  } catch (const std::exception& error) {
    if (!client_->gone.stop_requested()) worker_.options.log(error.what());
    client_->tell(current_failure());
  }
  client_->connection.close();
  worker_.stage.remove_client(client_->id);
  model_ = {};
  return_free_memory();
  ended_ = true;
}

void WorkerSession::handle(Frame frame) {
  const Message message = decode(frame);
  if (std::holds_alternative<Hello>(message)) {
    client_->tell(welcome());
  } else if (const auto* open = std::get_if<OpenModel>(&message)) {
    client_->tell(open_model(*open));
  } else if (const auto* index = std::get_if<ModelIndex>(&message)) {
    client_->tell(open_cached(*index));
  } else if (const auto* ask = std::get_if<AskWeights>(&message)) {
    const auto source = worker_.models.find(ask->fingerprint);
    client_->tell(source ? read_piece(*source, *ask) : WeightPiece{});
  } else if (const auto* measure = std::get_if<Probe>(&message)) {
    client_->tell(probe(*measure));
  } else if (std::holds_alternative<AskStatus>(message)) {
    StageStatus status = worker_.stage.status();
    status.received_bytes = worker_.supply.received_bytes;
    status.receiving_seconds = worker_.supply.receiving_seconds;
    client_->tell(status);
  } else if (const auto* link = std::get_if<MeasureLink>(&message)) {
    client_->tell(measure_link(worker_.network, link->address));
  } else if (const auto* stream = std::get_if<StreamMemory>(&message)) {
    client_->tell(
        LinkCaps{0, stream_memory(stream->threads, stream->bytes, Seconds(stream->seconds))});
  } else if (const auto* ping = std::get_if<Ping>(&message)) {
    if (ping->wants_reply) client_->tell(Pong{});
  } else if (const auto* claim = std::get_if<Claim>(&message)) {
    client_->connection.set_timeout(Seconds(claim->timeout_seconds));
    worker_.stage.take_claim(client_->id, std::move(frame), model_);
  } else if (const auto* petition = std::get_if<Petition>(&message)) {
    worker_.stage.pass_on(*client_, *petition);
  } else if (const auto* answer = std::get_if<Answer>(&message)) {
    worker_.stage.pass_back(client_->id, *answer);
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
          .attached = worker_.options.attached,
          .phase = worker_.options.phase};
}

ModelOpened WorkerSession::open_model(const OpenModel& request) {
  Instant due = after(progress_interval);
  const auto progress = [&](std::string_view what, Bytes done, Bytes total) {
    if (client_->gone.stop_requested()) throw Error("cancelled");
    if (Clock::now() < due) return;
    due = after(progress_interval);
    client_->tell(Working{std::string(what), done, total});
  };
  model_ = {};
  const auto named = request.location.named_copy();
  const auto path =
      named
          ? named
          : request.location.other_copy({.cache = worker_.options.cache_dir, .progress = progress});
  if (!path) return {};
  auto source = std::make_shared<TensorSource>(without_tokenizer(read_gguf_index(*path)));
  return_free_memory();
  const std::string fingerprint = source->fingerprint();
  if (!named && fingerprint != request.fingerprint) return {};
  model_.identity = fingerprint + source->edition();
  model_.source = worker_.models.share(fingerprint, model_.identity, [&] { return source; });
  return {path->string(), fingerprint};
}

ModelOpened WorkerSession::open_cached(const ModelIndex& model) {
  model_ = {
      .identity = fmt::format("{} {} {}", model.fingerprint, model.cache_quota, model.edition),
      .is_cached = true};
  model_.source = worker_.models.share(model.fingerprint, model_.identity, [&] {
    return cached_source(worker_.options.cache_dir, model, worker_.supply);
  });
  return {model_.source->index().files.front().string(), model.fingerprint};
}

NodeCaps WorkerSession::probe(const Probe& request) const {
  const std::filesystem::path& cache = worker_.options.cache_dir;
  const auto copy = model_.source && !model_.is_cached ? model_.source->index().files.front()
                                                       : request.location.named_copy();
  NodeCaps caps = probe_node({.threads = request.threads,
                              .checkpoint = copy.value_or(cache),
                              .kernels = request.kernels,
                              .duration = Seconds(request.seconds)});
  if (!request.rpc_devices.empty()) {
    std::ranges::move(
        probe_rpc_devices(worker_.options.rpc_driver, request, client_->gone.get_token()),
        std::back_inserter(caps.devices));
  }
  caps.has_checkpoint = copy && copy->extension() == ".gguf";
  caps.is_sent_weights = !copy && !request.location.path.empty();  // a manifest does not tell
  if (!copy) {
    const Bytes quota = request.location.cache_quota;
    caps.disk_free_bytes =
        std::min(disk_for_cache(cache), quota > 0 ? quota : max_checkpoint_bytes);
  }
  return_free_memory();
  return caps;
}

}  // namespace baton
