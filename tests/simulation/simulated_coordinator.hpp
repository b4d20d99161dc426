#pragma once

#include "runtime/pipeline/coordinator.hpp"
#include "tests/simulation/simulated_network.hpp"

namespace baton::testing {

// One life of a coordinator process: the real Coordinator, on the simulated network. Its host is
// the one after the nodes'.
class SimulatedCoordinator : public std::enable_shared_from_this<SimulatedCoordinator> {
 public:
  SimulatedCoordinator(World& world, SimulatedNetwork& network, const Succession& setting,
                       const Plan& plan, RetiredList retired);

  // It runs the plan once it has called every node, whether or not they answered.
  void start();
  void kill(bool cleanly);

  bool has_started() const { return unanswered_.empty(); }
  Coordinator& logic() { return logic_; }
  void advance();

  // Gets every action but Send and Drop.
  std::function<void(const Action&)> on_output;

 private:
  struct Line {
    SocketPtr socket;
    int calls = 0;  // a later call or drop disowns an earlier one
    bool claimed = false;
  };

  void later(Seconds wait, std::function<void()> event);
  void tick();
  void call(std::size_t node, Seconds delay);
  void hear(std::size_t node, Arrival arrival);
  void miss(std::size_t node);
  void note_answered(std::size_t node);
  void take(NodeEvent event);
  void hang_up(std::size_t node);

  World& world_;
  SimulatedNetwork& network_;
  Host host_;
  std::uint64_t identity_;
  bool alive_ = true;
  std::vector<Line> lines_;
  std::set<std::size_t> unanswered_;
  std::vector<std::pair<std::size_t, Arrival>> early_;  // before the start
  Coordinator logic_;
};

}  // namespace baton::testing
