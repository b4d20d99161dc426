#pragma once

#include <list>
#include <map>
#include <set>

#include "runtime/pipeline/cache_exchange.hpp"
#include "runtime/pipeline/stage_meter.hpp"

namespace baton {

using ClientId = std::uint64_t;

// All that a StageHost does to the world. No call may call the host back, or throw for a lost peer:
// outcomes reach it later, as events.
class StageIo {
 public:
  using Blocks = std::vector<std::unique_ptr<BlockRunner>>;

  virtual ~StageIo() = default;

  virtual void tell(ClientId client, const Message& message, std::uint32_t epoch) = 0;

  // The client is the worker's coordinator from now on. True if its model is the last one's.
  virtual bool adopt(ClientId client, const Claim& claim) = 0;
  virtual void dismiss(ClientId client) = 0;

  virtual void open_link(const Connect& order) = 0;
  virtual void send(Ticket link, const Message& message, std::uint32_t epoch) = 0;
  virtual void close_link(Ticket link) = 0;
  virtual Partners partners(Ticket link) = 0;  // none unless it is a group, and up

  // Makes a block, frees `replaced` and loads the block, in the background.
  virtual void load(std::uint64_t job, const BlockSpec& spec, Blocks replaced) = 0;
  virtual void cancel_load(std::uint64_t job) = 0;
  virtual void free(Blocks blocks) = 0;

  virtual void log(std::string_view line) = 0;
  virtual void leave() = 0;
};

// What a worker does for the one coordinator that has claimed it, as a state machine without I/O.
// Its blocks stay loaded when the coordinator goes. Steps are computed inside the calls.
class StageHost {
 public:
  StageHost(StageIo& io, StageMeter& meter);

  bool is_claimed() const { return owner_.has_value(); }
  bool is_idle() const { return !owner_ && blocks_.empty(); }

  void on_order(ClientId client, const Frame& frame);
  void on_client_lost(ClientId client);

  void on_link_up(Ticket link);
  void on_link_frame(Ticket link, const Frame& frame);
  void on_link_lost(Ticket link, std::string_view cause, std::string_view peer = {});

  void on_loaded(std::uint64_t job, std::unique_ptr<BlockRunner> block);
  void on_load_failed(std::uint64_t job, const Failure& failure);

  // Leaves as soon as the coordinator, if there is one, allows.
  void drain();

  void free_blocks();

 private:
  struct Block {
    Load order;  // its ticket is none once the claim that loaded it has ended
    std::uint64_t job = 0;
    std::optional<StageRunner> runner;  // empty while it loads
  };
  struct PeerLink {
    Connect order;
    bool up = false;
    std::vector<Message> unsent;
  };

  void claim(ClientId client, const Claim& claim);
  void end_claim();
  void fail(const Failure& failure);

  void obey(const Load& order);
  void obey(const Unload& order);
  void obey(const Connect& order);
  void obey(const Disconnect& order);
  void obey(const MoveCache& order);
  void obey(const Forget& order);
  void obey(const AskHolding& order);
  void obey(const StandBy& order);
  void obey(const Skip& order);
  void obey(const RollCall& order);
  void obey(const Release& order);
  void route(const Activate& order, std::uint32_t epoch);
  void report_holding(const StageRunner& block, int slot, Ticket asked_by);
  void run(Step step, std::uint32_t epoch, Ticket via);
  void take_from_peer(Ticket link, Message message);

  StageIo::Blocks remove_blocks(const auto& condition);
  StageRunner* find(Ticket block);
  void report(const Message& message);
  void send(Ticket link, const Message& message);
  void guarded(const std::function<void()>& work);
  void show();

  StageIo& io_;
  StageMeter& meter_;
  std::optional<ClientId> owner_;
  std::uint64_t coordinator_ = 0;
  bool leaving_ = false;
  std::list<Block> blocks_;
  std::uint64_t jobs_ = 0;
  std::map<Ticket, PeerLink> links_;
  std::optional<CacheExchange> exchange_;  // of the present claim
  std::optional<Activate> route_;
  std::uint32_t epoch_ = 0;
  std::set<std::uint64_t> skipped_steps_;
};

}  // namespace baton
