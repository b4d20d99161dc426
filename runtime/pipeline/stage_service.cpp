#include "runtime/pipeline/stage_service.hpp"

#include "base/pause.hpp"
#include "base/random_id.hpp"
#include "runtime/model/model_blocks.hpp"
#include "runtime/rpc/driven_block.hpp"

namespace baton {
namespace {

constexpr Seconds heartbeat_interval{0.25};
constexpr int beats_to_call_back = 240;

// How long a worker keeps its layers for a coordinator that may be restarting.
constexpr Seconds unclaimed_lifetime{600};

}  // namespace

StageService::StageService(Network& network, Listener& listener, MakeBlock make_block,
                           std::vector<std::string> rpc_driver, Log log)
    : listener_(listener),
      custom_blocks_(std::move(make_block)),
      rpc_driver_(std::move(rpc_driver)),
      log_(std::move(log)),
      links_(network, listener, [this](Task task) { tasks_.push(std::move(task)); }),
      loader_(meter_),
      host_(*this, meter_),
      heart_([this](const std::stop_token& stop) { beat(stop); }),
      computer_([this] { compute(); }) {}

StageService::~StageService() { tasks_.push({}); }

MakeBlock StageService::blocks_of(const OpenedModel& model) const {
  const auto blocks = model.source ? std::make_shared<ModelBlocks>(model.source) : nullptr;
  return [this, blocks, source = model.source](const BlockSpec& spec) {
    if (!blocks) throw Error("was asked to load before a model was opened");
    return rpc_devices_of(spec).empty() ? blocks->declare(spec)
                                        : driven_block(rpc_driver_, source, spec, claim_ended());
  };
}

std::stop_token StageService::claim_ended() const {
  const std::scoped_lock lock(mutex_);
  return claim_ended_.get_token();
}

void StageService::compute() {
  for (Instant expiry = after(unclaimed_lifetime);;) {
    const std::optional<Task> task = tasks_.pop(expiry);
    if (task && !*task) break;
    if (!task && !host_.is_claimed()) host_.free_blocks();
    if (!task || host_.is_claimed()) expiry = after(unclaimed_lifetime);
    while (const auto urgent = urgent_tasks_.try_pop()) (*urgent)(host_);
    if (task) (*task)(host_);
    if (host_.is_idle()) make_block_ = nullptr;  // which closes the model
  }
  host_.free_blocks();
}

void StageService::beat(const std::stop_token& stop) {
  while (pause_for(heartbeat_interval, stop)) {
    const std::optional<Heartbeat> heartbeat = meter_.heartbeat();
    if (const auto client = coordinator(); client && heartbeat) client->tell(*heartbeat);
  }
}

std::shared_ptr<Client> StageService::find(ClientId client) const {
  const std::scoped_lock lock(mutex_);
  const auto found = clients_.find(client);
  return found != clients_.end() ? found->second : nullptr;
}

std::shared_ptr<Client> StageService::coordinator() const {
  const std::scoped_lock lock(mutex_);
  const auto found = coordinator_ ? clients_.find(*coordinator_) : clients_.end();
  return found != clients_.end() ? found->second : nullptr;
}

void StageService::add_client(const std::shared_ptr<Client>& client) {
  const std::scoped_lock lock(mutex_);
  clients_.emplace(client->id, client);
}

void StageService::remove_client(ClientId client) {
  tasks_.push([client](StageHost& host) { host.on_client_lost(client); });
  const std::scoped_lock lock(mutex_);
  clients_.erase(client);
  if (coordinator_ == client) claim_ended_.request_stop();
}

void StageService::take_claim(ClientId client, Frame claim, OpenedModel model) {
  tasks_.push([this, client, claim = std::move(claim), model = std::move(model)](StageHost& host) {
    claimed_model_ = model;
    host.on_order(client, claim);
    claimed_model_ = {};
  });
}

void StageService::take_order(ClientId client, Frame order) {
  BlockingQueue<Task>& queue = holds<Skip>(order) ? urgent_tasks_ : tasks_;
  queue.push([client, order = std::move(order)](StageHost& host) { host.on_order(client, order); });
}

void StageService::pass_on(Client& asker, Petition petition) {
  petition.asker = asker.id;
  asker.has_petitioned = true;
  const auto client = coordinator();
  client ? client->tell(petition) : asker.tell(Answer{.outcome = Answer::Outcome::no_coordinator});
}

void StageService::pass_back(ClientId from, const Answer& answer) {
  const auto asker = find(answer.asker);
  if (const auto client = coordinator(); asker && client && client->id == from) asker->tell(answer);
}

Connection StageService::call_coordinator(const std::stop_token& stop) {
  const std::string label = fmt::format("weights {:x}", random_id());
  const auto client = coordinator();
  if (client) client->tell(CallBack{label});
  for (int beats = 0; client && client == coordinator() && beats < beats_to_call_back; ++beats) {
    if (auto called = listener_.claim(label, heartbeat_interval, stop)) return std::move(*called);
  }
  throw Error("its coordinator did not call to send weights");
}

void StageService::drain(std::function<void()> drained) {
  tasks_.push([this, drained = std::move(drained)](StageHost& host) {
    drained_ = drained;
    host.drain();
  });
}

void StageService::tell(ClientId client, const Message& message, std::uint32_t epoch) {
  if (const auto found = find(client)) found->tell(message, epoch);
}

bool StageService::adopt(ClientId client, const Claim& claim) {
  claim_ = claim;
  const bool same_model = make_block_ && claimed_model_.identity == model_identity_;
  if (!same_model) make_block_ = custom_blocks_ ? custom_blocks_ : blocks_of(claimed_model_);
  model_identity_ = claimed_model_.identity;
  const std::scoped_lock lock(mutex_);
  coordinator_ = client;
  claim_ended_ = {};
  return same_model;
}

void StageService::dismiss(ClientId client) {
  if (const auto found = find(client)) found->end_session();
  std::unique_lock lock(mutex_);
  if (coordinator_ != client) return;
  coordinator_.reset();
  const auto others = clients_;
  lock.unlock();
  for (const auto& [id, other] : others) {
    if (other->has_petitioned) other->tell(Answer{.outcome = Answer::Outcome::no_coordinator});
  }
}

void StageService::send(Ticket link, const Message& message, std::uint32_t epoch) {
  links_.send(link, encode(message, epoch));
}

void StageService::load(std::uint64_t job, const BlockSpec& spec, Blocks replaced) {
  const auto finish = [=, this, start = Clock::now()](BlockLoader::Outcome result) {
    const auto outcome = std::make_shared<BlockLoader::Outcome>(std::move(result));
    tasks_.push([=, this](StageHost& host) {
      if (loads_.erase(job) == 0) return;
      if (const auto* failure = std::get_if<Failure>(&*outcome))
        return host.on_load_failed(job, *failure);
      log_(fmt::format("loaded layers {} in {}", spec.layers.text(),
                       format_duration(Clock::now() - start)));
      host.on_loaded(job, std::get<0>(std::move(*outcome)));
    });
  };
  loader_.add({std::move(replaced), make_block_, spec, loads_[job].get_token(), finish});
}

void StageService::cancel_load(std::uint64_t job) {
  if (auto load = loads_.extract(job)) load.mapped().request_stop();
}

}  // namespace baton
