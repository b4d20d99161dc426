#pragma once

#include <map>
#include <set>

#include "planner/plan.hpp"
#include "runtime/pipeline/outbox.hpp"
#include "runtime/pipeline/roster.hpp"

namespace baton {

// The blocks and links on which a pipeline runs. Each list has an entry for every Stage, which is
// no_ticket for a link that it does not need, or a block that has yet to be ordered.
struct Chain {
  std::vector<Ticket> blocks;
  std::vector<Ticket> next;
  std::vector<Ticket> groups;

  std::vector<Ticket> links() const;
};

// The blocks and links that the workers have been told to hold, and the orders that they have yet
// to carry out. Asking for what exists already orders nothing.
class Assignments {
 public:
  struct Block {
    Stage stage;
    BlockSpec spec;
  };
  struct Link {
    std::vector<std::size_t> nodes;  // from and to, or a group's members
    std::vector<int> cuda_devices;   // by node, if it is a process group

    // If it carries caches and not steps.
    Ticket source = no_ticket;  // blocks
    Ticket target = no_ticket;
    LayerRange layers;
    bool with_whole_layers = true;
    bool fills_running = false;

    bool operator==(const Link&) const = default;
  };

  // A block that has a cache to give, even if it has since been told to go.
  struct Source {
    Ticket block;
    Stage stage;
  };

  Assignments(Outbox& out, const Cluster& cluster, const Roster& roster, const Workload& workload)
      : out_(out), cluster_(cluster), roster_(roster), workload_(workload) {}

  // The block that runs `stage` of `plan`, if its node has been told to hold it.
  Ticket find_block(const Plan& plan, const Stage& stage) const;

  // Replaces all the node's blocks but `beside`. The caches in `park` are held for pulling.
  Ticket load(const Plan& plan, const Stage& stage, Ticket beside = no_ticket,
              std::vector<int> park = {});

  const Block* block(Ticket ticket) const;
  bool has_blocks(std::size_t node) const;
  bool is_loading(std::size_t node) const;
  void renew_loads(std::size_t node);  // their time starts afresh
  bool is_loaded(const Plan& plan, const Stage& stage) const;

  // Of a load beside a running block, which its node is not asked for again.
  void note_failed_load(Ticket block);
  bool may_load_beside(std::size_t node) const { return !cramped_.contains(node); }

  Ticket find_link(const Link& wanted) const;
  Ticket connect(const Link& wanted);
  const Link* link(Ticket ticket) const;

  // Orders the links between these stages and within their groups.
  Chain link_up(std::span<const Stage> stages);

  // Tells each stage its route. The tickets are by stage.
  std::vector<Ticket> activate(std::span<const Stage> stages, const Chain& chain,
                               bool prefills = false);

  std::vector<Source> sources_of(const Chain& chain) const;

  // The links over which a block would get all that `sources` have of its cache. None is made.
  std::vector<Link> feeds_to(Ticket block, std::span<const Source> sources) const;

  // False once one of its blocks or links has been lost.
  bool is_intact(const Chain& chain) const;

  // Connects the two if need be. The ticket is settled when the move is done or its link is lost.
  Ticket move_cache(const Link& over, MoveCache::Mode mode, std::vector<int> slots);
  std::vector<int> all_slots() const;

  // A push to wait for on each link that feeds a loaded block from one of `sources`.
  std::vector<Ticket> await_feeds(const std::vector<Ticket>& sources);

  // For an order that the caller sends.
  Ticket expect_answer(std::size_t node, const char* doing);

  void settle(std::size_t node, Ticket ticket);
  void stop_waiting(Ticket ticket) { awaited_.erase(ticket); }
  bool is_settled(Ticket ticket) const { return !awaited_.contains(ticket); }

  // A node that has let an order's time pass, and what it should have done.
  std::optional<std::pair<std::size_t, std::string>> overdue() const;

  void add_node(std::size_t node) { may_have_leftovers_.insert(node); }
  void free_leftovers(std::size_t node);
  void remove_node(std::size_t node);
  void disconnect(Ticket ticket);  // if it is still there

  // Frees every other block and link.
  void keep_only(const std::set<Ticket>& wanted);

 private:
  struct Awaited {
    std::size_t node;
    const char* doing;
    Instant since;
    Seconds allowed;
    Ticket link = no_ticket;  // that it depends on
  };

  BlockSpec spec_for(const Plan& plan, const Stage& stage) const;
  void forget_blocks(const auto& condition);
  void disconnect_if(const auto& condition);

  Outbox& out_;
  const Cluster& cluster_;
  const Roster& roster_;
  const Workload& workload_;
  Ticket last_ticket_ = no_ticket;
  std::map<Ticket, Block> blocks_;
  std::map<Ticket, Link> links_;
  std::multimap<Ticket, Awaited> awaited_;
  std::set<std::size_t> cramped_;
  std::set<std::size_t> may_have_leftovers_;  // blocks from an earlier claim
};

}  // namespace baton
