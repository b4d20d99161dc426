#pragma once

#include "runtime/pipeline/stage_host.hpp"
#include "tests/simulation/simulated_network.hpp"

namespace baton::testing {

// One life of a worker process: the real StageHost, on the simulated network. Node i is host i, and
// its address has port i + 1.
class SimulatedWorker : private StageIo, public std::enable_shared_from_this<SimulatedWorker> {
 public:
  using MakeBlock = std::function<std::unique_ptr<BlockRunner>(const BlockSpec&)>;

  SimulatedWorker(World& world, SimulatedNetwork& network, Host node, MakeBlock make_block);

  void kill(bool cleanly);
  void drain();
  void hang_in_next_step(Seconds span) { hang_ = span; }
  void fail_next_load() { fails_load_ = true; }
  void heal();

  // Sends what a client gave it on to its coordinator. False if it has none.
  bool pass_on(const Petition& petition);

  bool is_alive() const { return alive_; }
  StageStatus status() const { return meter_.status(); }

  std::function<void(const Answer&)> on_answer;
  std::function<void(Load&)> alter_load = [](Load&) {};
  bool drops_skipped_steps = false;  // a planted bug

 private:
  struct Task {
    std::function<void()> work;
    bool is_step = false;
  };

  // A link is one of these, except that a group's leader has one to each member.
  struct Strand {
    Ticket link;
    Address peer;
    SocketPtr socket;  // null until it is up, or if it is to this worker itself
  };

  void tell(ClientId client, const Message& message, std::uint32_t epoch) override;
  bool adopt(ClientId client, const Claim& claim) override;
  void dismiss(ClientId client) override;
  void open_link(const Connect& order) override;
  void send(Ticket link, const Message& message, std::uint32_t epoch) override;
  void close_link(Ticket link) override;
  Partners partners(Ticket /*link*/) override { return {}; }
  void load(std::uint64_t job, const BlockSpec& spec, Blocks replaced) override;
  void cancel_load(std::uint64_t job) override { cancelled_.insert(job); }
  void free(Blocks /*blocks*/) override {}
  void log(std::string_view line) override;
  void leave() override;

  void later(Seconds wait, std::function<void()> event);
  void post(Task task);
  void start_next();
  void finish_task();
  void accept(const std::string& label, const SocketPtr& socket);
  void take_order(ClientId client, Frame frame);
  void open_strand(const std::string& label, Ticket link, const Address& peer, bool dials);
  void attach(const std::string& label, const SocketPtr& socket);
  void take_from_link(const std::string& label, Arrival arrival);
  std::vector<std::string> labels_of(Ticket link) const;

  World& world_;
  SimulatedNetwork& network_;
  Host node_;
  MakeBlock make_block_;
  bool alive_ = true;
  Seconds hang_{};
  bool fails_load_ = false;
  std::set<std::uint64_t> cancelled_;  // loads

  std::deque<Task> tasks_;
  std::deque<Task> urgent_tasks_;
  std::optional<Task> running_;
  Seconds running_for_{};
  Seconds running_left_{};

  ClientId last_client_ = 0;
  std::map<ClientId, SocketPtr> clients_;
  std::optional<ClientId> coordinator_;
  Claim claim_;
  std::map<std::string, Strand> strands_;  // by label
  std::map<std::string, SocketPtr> unclaimed_;
  std::set<std::string> expected_;

  StageMeter meter_;
  StageHost host_{*this, meter_};
};

}  // namespace baton::testing
