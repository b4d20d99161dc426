#pragma once

#include "runtime/pipeline/block_loader.hpp"
#include "runtime/pipeline/client.hpp"
#include "runtime/pipeline/peer_links.hpp"

namespace baton {

// Runs a StageHost on the thread that computes, and gives it real connections, a loader and a
// heartbeat. Any thread may call the public methods, and none waits for a step.
class StageService : private StageIo {
 public:
  using Log = std::function<void(std::string_view)>;

  // Without `make_block`, blocks are layers of the model that the coordinator has opened.
  StageService(Network& network, Listener& listener, MakeBlock make_block,
               std::vector<std::string> rpc_driver, Log log);
  ~StageService() override;

  void add_client(const std::shared_ptr<Client>& client);
  void remove_client(ClientId client);
  void take_claim(ClientId client, Frame claim, OpenedModel model);
  void take_order(ClientId client, Frame order);

  // To the coordinator, and back.
  void pass_on(Client& asker, Petition petition);
  void pass_back(ClientId from, const Answer& answer);

  // A new connection from the coordinator, for weights. Throws Error if none comes.
  Connection call_coordinator(const std::stop_token& stop);

  StageStatus status() const { return meter_.status(); }

  // `drained` is called, on another thread, once nothing depends on this worker.
  void drain(std::function<void()> drained);

 private:
  using Task = std::function<void(StageHost&)>;

  void tell(ClientId client, const Message& message, std::uint32_t epoch) override;
  bool adopt(ClientId client, const Claim& claim) override;
  void dismiss(ClientId client) override;
  void open_link(const Connect& order) override { links_.open(order, claim_, claim_ended()); }
  Partners partners(Ticket link) override { return links_.partners(link); }
  void send(Ticket link, const Message& message, std::uint32_t epoch) override;
  void close_link(Ticket link) override { links_.close(link); }
  void load(std::uint64_t job, const BlockSpec& spec, Blocks replaced) override;
  void cancel_load(std::uint64_t job) override;
  void free(Blocks blocks) override { loader_.add({std::move(blocks)}); }
  void log(std::string_view line) override { log_(line); }
  void leave() override { drained_(); }

  std::shared_ptr<Client> find(ClientId client) const;
  std::shared_ptr<Client> coordinator() const;
  std::stop_token claim_ended() const;
  MakeBlock blocks_of(const OpenedModel& model) const;
  void compute();
  void beat(const std::stop_token& stop);

  Listener& listener_;
  const MakeBlock custom_blocks_;
  const std::vector<std::string> rpc_driver_;
  const Log log_;
  StageMeter meter_;
  BlockingQueue<Task> tasks_;         // an empty one ends the thread
  BlockingQueue<Task> urgent_tasks_;  // overtake those

  mutable std::mutex mutex_;
  std::map<ClientId, std::shared_ptr<Client>> clients_;
  std::optional<ClientId> coordinator_;
  std::stop_source claim_ended_;  // as soon as that one is gone, whatever is being computed

  // These belong to the computing thread.
  Claim claim_;
  OpenedModel claimed_model_;
  std::string model_identity_;
  MakeBlock make_block_;
  std::map<std::uint64_t, std::stop_source> loads_;
  std::function<void()> drained_;
  PeerLinks links_;
  BlockLoader loader_;
  StageHost host_;

  std::jthread heart_;
  std::jthread computer_;
};

}  // namespace baton
