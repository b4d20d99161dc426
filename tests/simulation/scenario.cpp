#include "tests/simulation/scenario.hpp"

#include "planner/report.hpp"
#include "tests/simulation/audience.hpp"
#include "tests/simulation/simulated_coordinator.hpp"
#include "tests/simulation/simulated_worker.hpp"

namespace baton::testing {
namespace {

// Each kind of weather allows more faults than the last, and promises less.
enum class Weather {
  stalls,      // all short: nothing may change
  departures,  // retirements too: no request may fail
  one_spared,  // any fault of the others, while one node could run alone: no request is refused
  storm,       // anything: a request may fail, by name
};

constexpr Seconds time_to_recover{60};
constexpr Seconds time_to_settle{700};  // beyond the longest probation

struct Faults {
  int failing_steps = 0;
  PlantedBug bug = PlantedBug::none;
};

class FaultyBlock : public HashBlock {
 public:
  FaultyBlock(const BlockSpec& spec, bool recurrent, Faults& faults)
      : HashBlock(spec, recurrent, 3), faults_(faults) {}

  const std::shared_ptr<void> life = std::make_shared<int>();

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override {
    if (std::exchange(faults_.failing_steps, 0) > 0) throw Error("the device failed");
    return HashBlock::forward(batch, hidden);
  }

  std::vector<std::byte> save_cache(const CacheSpan& span) override {
    const int lost = faults_.bug == PlantedBug::last_row_not_copied ? 1 : 0;
    return HashBlock::save_cache({span.slot, span.layer, span.begin, span.end - lost});
  }

 private:
  Faults& faults_;
};

class Simulation {
 public:
  Simulation(std::uint64_t seed, Tally& tally, PlantedBug bug, bool traced)
      : world_(seed),
        tally_(tally),
        weather_(static_cast<Weather>(std::min(world_.pick(0, 5), 3))),
        recurrent_(world_.chance(0.25)),
        setting_(seeded_cluster(world_, weather_ == Weather::one_spared)),
        nodes_(static_cast<int>(setting_.first.caps.size())),
        spared_(weather_ == Weather::one_spared ? world_.pick(0, nodes_ - 1) : -1),
        network_(world_, nodes_ + 1),
        audience_(world_, tally, recurrent_),
        faults_(nodes_, {.bug = bug}),
        workers_(nodes_) {
    if (!traced) return;
    world_.trace = [this, start = world_.now()](std::string_view line) {
      fmt::print(stderr, "{:8.3f} {}\n", Seconds(world_.now() - start).count(), line);
    };
    world_.trace(
        fmt::format("weather {}\n{}", static_cast<int>(weather_), plan_table(setting_.second)));
  }

  void run() {
    for (int node = 0; node < nodes_; ++node) start_worker(node);
    start_coordinator();
    keep_asking();
    if (weather_ == Weather::storm && world_.chance(0.4)) check_failover();
    for (int faults = world_.pick(1, 10); faults > 0; --faults) {
      world_.run_for(world_.chance(0.4) ? world_.time_between(0, 0.2) : world_.time_between(0, 5));
      cause_fault();
    }
    world_.run_for(world_.time_between(0, 8));
    heal();
    check_recovery();
    check_settling();
  }

 private:
  const Recovery& recovery() { return coordinator_->logic().recovery(); }
  Scheduler& scheduler() { return coordinator_->logic().scheduler(); }
  Node& listed(int node) { return setting_.first.cluster.nodes[node]; }

  // Here a leader does not wait for its members, so they may lack a cache that real ones would
  // have.
  bool has_groups() const {
    return std::ranges::any_of(setting_.first.cluster.nodes,
                               [](const Node& node) { return !node.group.empty(); });
  }

  void count(const char* what, int node = -1) {
    ++tally_[what];
    if (world_.trace) world_.trace(fmt::format("* {} {}", what, node));
  }

  void start_worker(int node) {
    if (workers_[node] && workers_[node]->is_alive()) return;
    const auto held = std::make_shared<std::multimap<std::pair<int, Share>, std::weak_ptr<void>>>();
    const auto make_block = [=, this](const BlockSpec& spec) {
      auto block = std::make_unique<FaultyBlock>(spec, recurrent_, faults_[node]);
      for (int layer = spec.layers.begin; layer < spec.layers.end; ++layer)
        held->emplace(std::pair(layer, spec.share), block->life);
      std::erase_if(*held, [](const auto& entry) { return entry.second.expired(); });
      Bytes bytes = 0;
      for (const auto& [what, life] : std::map(held->begin(), held->end()))
        bytes += share_of(setting_.first.model, what.second).layers[what.first].dense_bytes;
      require(bytes < setting_.first.caps[node].ram_available_bytes,
              "node {} holds {}, which it has no room for", node, format_bytes(bytes));
      return block;
    };
    workers_[node] = std::make_shared<SimulatedWorker>(world_, network_, node, make_block);
    workers_[node]->drops_skipped_steps = faults_[node].bug == PlantedBug::skipped_steps_vanish;
    workers_[node]->on_answer = [this](const Answer& answer) {
      if (answer.outcome != Answer::Outcome::working) unanswered_.erase(answer.asker);
    };
    // The model's caches are tiny, so a budget must be too if it is ever to be short.
    workers_[node]->alter_load = [this](Load& load) {
      if (has_small_budgets_) load.spare_bytes = world_.pick(0, 8000);
    };
  }

  void start_coordinator() {
    const auto keep = [this](const std::vector<Address>& retired) {
      for (int node = 0; node < nodes_; ++node)
        listed(node).retired = std::ranges::contains(retired, listed(node).address);
    };
    coordinator_ = std::make_shared<SimulatedCoordinator>(
        world_, network_, setting_.first, setting_.second, RetiredList{.write = keep});
    coordinator_->on_output = [this](const Action& action) { take(action); };
    if (recurrent_) scheduler().limit_rollback(HashBlock::reach);
    if (world_.chance(0.7)) scheduler().reuse_prefixes();
    if (world_.chance(0.4)) scheduler().speculate({audience_.drafter(), 1});
    coordinator_->start();
  }

  void take(const Action& action) {
    if (const auto* generated = std::get_if<Generated>(&action)) return audience_.take(*generated);
    if (const auto* row = std::get_if<LogitsRow>(&action)) return audience_.take(*row);
    if (const auto* failed = std::get_if<Failed>(&action)) {
      const bool is_blamed = failed->why.starts_with("a stage failed each time");
      require(weather_ == Weather::storm || (weather_ == Weather::one_spared && is_blamed),
              "a request failed needlessly: {}", failed->why);
      require(is_blamed || !could_serve_at_once(), "refused, with all layers loaded: {}",
              failed->why);
      return audience_.take(*failed);
    }
    const std::string& note = std::get<Note>(action).text;
    if (world_.trace) world_.trace(note);
    require(weather_ != Weather::stalls, "a short stall had an effect: {}", note);
    for (const char* kind :
         {"running on", "moving to", "cannot serve", "stuck for", "cannot reach", "stands by",
          "is retired", "with 0 tokens", " + ", "prefill moves", "prefill too"}) {
      if (note.contains(kind)) ++tally_[fmt::format("notes: {}", kind)];
    }
    handovers_ += note.starts_with("running on") ? 1 : 0;
  }

  // As far as the coordinator knows, every stage or a standby of it is there and loaded.
  bool could_serve_at_once() {
    if (!recovery().activity().empty()) return false;  // it is on its way back from an outage
    Availability there =
        recovery().roster().availability(Roster::Standing::departing, world_.now());
    const auto check = [&](const Stage& stage) {
      const StageStatus status = workers_[stage.node]->status();
      there.usable[stage.node] = there.usable[stage.node] && status.layers == stage.layers &&
                                 status.state != StageStatus::State::loading;
    };
    std::ranges::for_each(recovery().plan().stages, check);
    std::ranges::for_each(recovery().plan().standbys, check, &Standby::stage);
    return relieved(recovery().plan(), there).has_value();
  }

  // In calm weather a standby takes over within a second, and little is computed again.
  void check_failover() {
    world_.run_for(Seconds(6));
    if (recovery().plan().standbys.empty()) return;
    const int node = recovery().plan().standbys.front().backs.port - 1;
    count("timed failovers", node);
    workers_[node]->kill(true);
    require(world_.run_for(Seconds(1), [&] { return handovers_ > 0; }), "a failover is slow");
    const Workload& workload = scheduler().workload();
    const std::uint64_t recomputed = scheduler().counts().recomputed_tokens;
    require(has_groups() ||
                std::cmp_less_equal(recomputed, 3 * workload.micro_batch * workload.streams),
            "{} tokens were lost beside a standby", recomputed);
  }

  void keep_asking() {
    if (healed_) return;
    if (world_.chance(0.05)) audience_.cancel_one(scheduler());
    if (audience_.waiting() < 6) audience_.submit(scheduler());
    world_.later(world_.time_between(0, 0.6), [this] { keep_asking(); });
  }

  void petition(Petition::For what, int node) {
    const Petition petition{what, listed(node).address.text(), ++petitions_};
    const bool sent = workers_[world_.pick(0, nodes_ - 1)]->pass_on(petition);
    if (sent && what == Petition::For::status) unanswered_.insert(petitions_);
  }

  // Stalls that overlap could add up to a long one.
  void stall(int node) {
    if (world_.now() < calm_from_) return;
    count("short stalls", node);
    const Seconds span = world_.time_between(0.1, 4);
    calm_from_ = world_.now() + std::chrono::seconds(5);
    if (world_.chance(0.3)) return workers_[node]->hang_in_next_step(span / 2);
    if (world_.chance(0.5)) return network_.freeze(world_.chance(0.2) ? nodes_ : node, span);
    network_.partition(node, world_.pick(0, nodes_), span);
  }

  void cause_fault() {
    const int node = world_.pick(0, nodes_ - 1);
    const int other = world_.pick(0, nodes_);  // perhaps the coordinator
    const int most = std::array{0, 3, 13, 14}.at(static_cast<int>(weather_));
    const int kind = node == spared_ ? 0 : world_.pick(0, most);
    if (kind == 0) return stall(node);
    if (kind <= 3) {
      count(kind < 3 ? "retirements asked" : "retirements undone", node);
      return petition(kind < 3 ? Petition::For::retire : Petition::For::undo, node);
    }
    const Seconds span = world_.time_between(0.1, 15);
    if (kind <= 6) world_.later(span, [=, this] { start_worker(node); });
    switch (kind) {
      case 4:
      case 5:
        count("crashes", node);
        return workers_[node]->kill(world_.chance(0.7));
      case 6:
        count("drains", node);
        return workers_[node]->drain();
      case 7:
        count("freezes", node);
        return network_.freeze(node, span);
      case 8:
        count("partitions", node);
        for (int host = 0; host <= nodes_; ++host) {
          if (host != node && (host == other || world_.chance(0.3)))
            network_.partition(node, host, 2 * span);
        }
        return;
      case 9:
        count("resets", node);
        return network_.reset(node, other);
      case 10:
        count("hung steps", node);
        return workers_[node]->hang_in_next_step(3 * span);
      case 11:
        count("failed steps", node);
        ++faults_[node].failing_steps;
        return;
      case 12:
        count("failed loads", node);
        return workers_[node]->fail_next_load();
      case 13:
        count("cuts between workers", node);
        network_.partition(node, (node + 1) % nodes_, Seconds(10) + span);
        world_.run_for(Seconds(10));  // long enough for a second call to fail
        return;
      default:
        count("coordinator restarts");
        coordinator_->kill(world_.chance(0.7));
        audience_.lose_all();
        return start_coordinator();
    }
  }

  // A worker that is draining ends in its own time, and is then started again.
  void heal() {
    count("healings");
    healed_ = true;
    network_.heal();
    for (int node = 0; node < nodes_; ++node) {
      faults_[node].failing_steps = 0;
      workers_[node]->heal();
    }
    keep_workers_running();
  }

  void keep_workers_running() {
    for (int node = 0; node < nodes_; ++node) start_worker(node);
    world_.later(Seconds(2), [this] { keep_workers_running(); });
  }

  void check_recovery() {
    world_.run_for(time_to_recover);
    require(audience_.waiting() == 0, "{} requests are stuck", audience_.waiting());
    require(recovery().takes_steps() && !recovery().outage(), "service did not resume: {}",
            recovery().outage().value_or(std::string(recovery().activity())));
    tally_["tokens from a prefill pool"] +=
        static_cast<std::int64_t>(scheduler().counts().pooled_tokens);
    require(weather_ > Weather::departures || has_small_budgets_ || has_groups() ||
                scheduler().counts().recomputed_tokens == 0,
            "a retirement lost a cache");
    petition(Petition::For::status, 0);
    check_serves();
    require(world_.run_for(Seconds(1), [&] { return unanswered_.empty(); }), "status is silent");
  }

  void check_serves() {
    weather_ = std::min(weather_, Weather::departures);
    for (int request = 0; request < 3; ++request) audience_.submit(scheduler());
    require(world_.run_for(time_to_recover, [&] { return audience_.waiting() == 0; }),
            "a request is stuck in a healthy cluster");
  }

  // Each node and link that comes out of probation may bring one move, and then the plan must rest.
  void check_settling() {
    handovers_ = 0;
    const bool is_long = world_.chance(0.1);
    world_.run_for(is_long ? time_to_settle : Seconds(5));
    require(handovers_ <= nodes_, "the plan changed {} times in a healthy cluster", handovers_);
    if (!is_long) return;
    handovers_ = 0;
    check_serves();
    world_.run_for(time_to_recover);
    require(handovers_ == 0, "the plan does not rest");
    for (int node = 0; node < nodes_; ++node) check_role(node);
    const bool had_retirement = std::ranges::any_of(setting_.first.cluster.nodes, &Node::retired);
    const Availability all{std::vector(nodes_, true)};
    require(had_retirement || !setting_.first.improvement(recovery().plan(), all),
            "a much better plan is left unused");
  }

  void check_role(int node) {
    const StageStatus status = workers_[node]->status();
    const Plan& plan = recovery().plan();
    const Standby* standby = listed(node).retired ? nullptr : standby_of(plan, node);
    using State = StageStatus::State;
    State spare = standby != nullptr ? State::standby : State::idle;
    if (work_of(plan, node) != nullptr) spare = State::prefilling;
    const State due = stage_of(plan, node) != nullptr ? State::running : spare;
    require(status.state == due || (listed(node).retired && status.state == State::unclaimed),
            "node {} is not in the state that the plan gives it", node);
    require(!listed(node).retired || due == State::idle, "node {} works, though retired", node);
    if (standby == nullptr) return;
    const std::int64_t backed = workers_[standby->backs.port - 1]->status().cached_tokens;
    require(status.cached_tokens >= backed, "standby {} has {} of {} tokens", node,
            status.cached_tokens, backed);
  }

  World world_;
  Tally& tally_;
  Weather weather_;
  bool recurrent_;
  std::pair<Succession, Plan> setting_;
  int nodes_;
  int spared_;
  SimulatedNetwork network_;
  Audience audience_;
  std::vector<Faults> faults_;
  std::vector<std::shared_ptr<SimulatedWorker>> workers_;
  std::shared_ptr<SimulatedCoordinator> coordinator_;
  Instant calm_from_;
  bool has_small_budgets_ = world_.chance(0.4);
  bool healed_ = false;
  int handovers_ = 0;
  std::uint64_t petitions_ = 0;
  std::set<std::uint64_t> unanswered_;
};

}  // namespace

void simulate(std::uint64_t seed, Tally& tally, PlantedBug bug, bool traced) {
  Simulation(seed, tally, bug, traced).run();
}

}  // namespace baton::testing
