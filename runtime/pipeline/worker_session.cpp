#include "runtime/pipeline/worker_session.hpp"

#include "probe/devices.hpp"
#include "probe/host.hpp"
#include "probe/probe.hpp"
#include "runtime/pipeline/link_meter.hpp"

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
  } else if (const auto* measure = std::get_if<Probe>(&message)) {
    client_->tell(probe(*measure));
  } else if (std::holds_alternative<AskStatus>(message)) {
    client_->tell(worker_.stage.status());
  } else if (const auto* link = std::get_if<MeasureLink>(&message)) {
    client_->tell(measure_link(worker_.network, link->address));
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
          .attached = worker_.options.attached};
}

ModelOpened WorkerSession::open_model(const OpenModel& request) {
  Instant due = after(progress_interval);
  const auto progress = [&](std::string_view what, Bytes done, Bytes total) {
    if (client_->gone.stop_requested()) throw Error("cancelled");
    if (Clock::now() < due) return;
    due = after(progress_interval);
    client_->tell(Working{std::string(what), done, total});
  };
  const auto path =
      request.location.resolve({.cache = worker_.options.cache_dir, .progress = progress});
  TensorIndex index = read_gguf_index(path);
  std::erase_if(index.metadata.values,
                [](const auto& entry) { return entry.first.starts_with("tokenizer."); });
  model_.source = std::make_shared<TensorSource>(std::move(index));
  return_free_memory();
  const std::string fingerprint = model_.source->fingerprint();
  model_.identity = fingerprint;
  for (const std::filesystem::path& file : model_.source->index().files) {
    model_.identity += fmt::format(
        " {} {}", file.string(), std::filesystem::last_write_time(file).time_since_epoch().count());
  }
  return {path.string(), fingerprint};
}

NodeCaps WorkerSession::probe(const Probe& request) const {
  const auto place = model_.source ? model_.source->index().files.front()
                                   : request.location.likely_place(worker_.options.cache_dir);
  NodeCaps caps = probe_node({.threads = request.threads,
                              .checkpoint = place,
                              .kernels = request.kernels,
                              .duration = Seconds(request.seconds)});
  caps.has_checkpoint = place.extension() == ".gguf";
  return_free_memory();
  return caps;
}

}  // namespace baton
