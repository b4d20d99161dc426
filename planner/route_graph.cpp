#include "planner/route_graph.hpp"

#include <numeric>

namespace baton {
namespace {

// A candidate at the end of a partial route, together with whatever the search must remember of
// the ones before it. Both orders are a list of these in which each follows only earlier ones.
struct State {
  std::size_t candidate;
  std::size_t previous_begin;
  std::size_t previous_end;
  bool may_start;
  bool may_end;
};

// One state for each candidate. It may follow any back to the nearest required one.
std::vector<State> states_in_order(const RouteGraph& graph, std::span<const std::size_t> order) {
  std::vector<State> states;
  std::optional<std::size_t> last_required;
  for (std::size_t i = 0; i < order.size(); ++i) {
    states.push_back({order[i], last_required.value_or(0), i, !last_required, false});
    if (graph.required(order[i])) last_required = i;
  }
  for (std::size_t i = last_required.value_or(0); i < states.size(); ++i) states[i].may_end = true;
  return states;
}

// One state for each set of candidates and each last member of it.
std::vector<State> states_in_any_order(const RouteGraph& graph) {
  std::size_t required = 0;
  for (std::size_t i = 0; i < graph.size; ++i) {
    if (graph.required(i)) required |= std::size_t{1} << i;
  }
  const std::size_t sets = std::size_t{1} << graph.size;
  std::vector<State> states;
  std::vector<std::size_t> first_state(sets + 1);
  for (std::size_t set = 1; set < sets; ++set) {
    // Ties go to the first state, so ending on the latest candidate keeps the given order.
    for (std::size_t i = graph.size; i-- > 0;) {
      const std::size_t rest = set & ~(std::size_t{1} << i);
      if (rest == set) continue;
      states.push_back(
          {i, first_state[rest], first_state[rest + 1], rest == 0, (set & required) == required});
    }
    first_state[set + 1] = states.size();
  }
  return states;
}

// For each cut, the least that the layers from it can cost, were hops free and hosts reusable.
std::vector<double> least_to_finish(const RouteGraph& graph) {
  std::vector<double> least(graph.layers + 1, impossible);
  least.back() = 0;
  for (int begin = graph.layers; begin-- > 0;) {
    for (std::size_t candidate = 0; candidate < graph.size; ++candidate) {
      int end = begin;
      for (const double cost : graph.ranges(candidate, begin)) {
        least[begin] = std::min(least[begin], cost + least[++end]);
      }
    }
  }
  return least;
}

// Dynamic programming over states and cuts.
class Search {
 public:
  Search(const RouteGraph& graph, std::vector<State> states)
      : graph_(graph),
        cuts_(graph.layers + 1),
        states_(std::move(states)),
        costs_(states_.size() * cuts_, impossible),
        reached_(states_.size()) {}

  // Gives up on a partial route that reaches a cut at more than that cut's allowance.
  std::optional<Route> cheapest(std::span<const double> allowances) {
    double best = impossible;
    std::size_t last = 0;
    for (std::size_t state = 0; state < states_.size(); ++state) {
      extend(state, allowances);
      const double cost =
          costs_[state * cuts_ + graph_.layers] + graph_.end_cost(states_[state].candidate);
      if (states_[state].may_end && cost < best) {
        best = cost;
        last = state;
      }
    }
    if (best == impossible) return std::nullopt;
    return trace_back(last);
  }

 private:
  double hop(std::size_t from, std::size_t to) const {
    return graph_.hop(states_[from].candidate, states_[to].candidate);
  }

  void arrive(std::size_t state) {
    const State& here = states_[state];
    arrivals_.assign(cuts_, impossible);
    if (here.may_start) arrivals_[0] = graph_.end_cost(here.candidate);
    for (std::size_t from = here.previous_begin; from < here.previous_end; ++from) {
      const double cost = hop(from, state);
      const LayerRange cuts = reached_[from];
      for (int cut = cuts.begin; cut < cuts.end; ++cut) {
        arrivals_[cut] = std::min(arrivals_[cut], costs_[from * cuts_ + cut] + cost);
      }
    }
  }

  // Splitting a step into arriving and running makes it n + L work for each cut, not n L.
  void extend(std::size_t state, std::span<const double> allowances) {
    arrive(state);
    LayerRange& reached = reached_[state];
    for (int begin = 0; begin < graph_.layers; ++begin) {
      const double arrival = arrivals_[begin];
      if (arrival == impossible || arrival > allowances[begin]) continue;
      const std::span<const double> ranges = graph_.ranges(states_[state].candidate, begin);
      double* const ends = &costs_[state * cuts_ + begin + 1];
      for (std::size_t i = 0; i < ranges.size(); ++i) {
        ends[i] = std::min(ends[i], arrival + ranges[i]);
      }
      if (reached.empty()) reached.begin = begin + 1;
      reached.end = std::max<int>(reached.end, begin + 1 + ranges.size());
    }
  }

  // Ties go to the latest cut, so that earlier stages fill first.
  int best_begin(std::size_t state, int end) const {
    int best = 0;
    double least = impossible;
    for (int begin = 0; begin < end; ++begin) {
      const std::span<const double> ranges = graph_.ranges(states_[state].candidate, begin);
      if (std::ssize(ranges) < end - begin) continue;
      const double cost = arrivals_[begin] + ranges[end - begin - 1];
      if (cost <= least) best = begin;
      least = std::min(least, cost);
    }
    return best;
  }

  Route trace_back(std::size_t state) {
    std::vector<Route::Leg> legs;
    for (int end = graph_.layers; end > 0; end = legs.back().layers.begin) {
      arrive(state);
      const int begin = best_begin(state, end);
      legs.push_back({states_[state].candidate, {begin, end}});
      std::size_t from = states_[state].previous_begin;
      while (begin > 0 && costs_[from * cuts_ + begin] + hop(from, state) != arrivals_[begin])
        ++from;
      state = from;
    }
    std::ranges::reverse(legs);
    return graph_.route_of(std::move(legs));
  }

  const RouteGraph& graph_;
  std::size_t cuts_;
  std::vector<State> states_;
  std::vector<double> costs_;  // by state and cut: the cheapest cover of the layers before the cut
  std::vector<LayerRange> reached_;  // by state: the cuts outside this have no cover
  std::vector<double> arrivals_;
};

}  // namespace

RouteGraph::RouteGraph(const RouteProblem& of_problem, Limits limits)
    : problem(of_problem), layers(problem.layers), size(problem.candidates.size()), rows_{0} {
  double dearest = 0;
  const auto cost_of = [&](const Score& score) {
    if (score.load > limits.load || score.peak > limits.peak) return impossible;
    if (score.cost != impossible) dearest = std::max(dearest, score.cost);
    return score.cost;
  };
  hops_.reserve(size * size);
  for (std::size_t from = 0; from < size; ++from) {
    for (const std::vector<Score>& row : problem.candidates[from].scores) {
      for (const Score& score : row) costs_.push_back(cost_of(score));
      while (costs_.size() > rows_.back() && costs_.back() == impossible) costs_.pop_back();
      rows_.push_back(costs_.size());
    }
    for (std::size_t to = 0; to < size; ++to) {
      hops_.push_back(from == to ? impossible : cost_of(problem.hop(from, to)));
    }
    members_.push_back({from});
    dearest = std::max(dearest, end_cost(from));
  }
  cost_cap_ = (2 * layers + 1) * dearest;
}

RouteGraph::RouteGraph(const RouteGraph& whole, std::vector<Member> members)
    : problem(whole.problem),
      layers(whole.layers),
      size(members.size()),
      members_(std::move(members)),
      rows_{0},
      cost_cap_(whole.cost_cap_) {
  hops_.reserve(size * size);
  for (const Member& from : members_) {
    for (int begin = 0; begin < layers; ++begin) {
      const std::span<const double> row = whole.ranges(from.candidate, begin);
      costs_.append_range(row);
      rows_.push_back(costs_.size());
    }
    for (const Member& to : members_) hops_.push_back(whole.hop(from.candidate, to.candidate));
  }
}

std::vector<double> RouteGraph::cheapest_hops_in() const {
  std::vector<double> least(size, impossible);
  for (std::size_t from = 0; from < size; ++from) {
    for (std::size_t to = 0; to < size; ++to) least[to] = std::min(least[to], eased_hop(from, to));
  }
  std::ranges::replace(least, impossible, 0.0);
  return least;
}

Route RouteGraph::route_of(std::vector<Route::Leg> legs) const {
  Score score{end_cost(legs.front().candidate) + end_cost(legs.back().candidate)};
  for (std::size_t i = 0; i < legs.size(); ++i) {
    auto& [who, range] = legs[i];
    who = candidate(who);
    score = score + problem.candidates[who].scores[range.begin][range.size() - 1];
    if (i > 0) score = score + problem.hop(legs[i - 1].candidate, who);
  }
  return {std::move(legs), score};
}

std::optional<Route> cheapest_in_order(const RouteGraph& graph,
                                       std::span<const std::size_t> order) {
  return Search(graph, states_in_order(graph, order))
      .cheapest(std::vector(graph.layers, impossible));
}

std::optional<Route> cheapest_in_given_order(const RouteGraph& graph) {
  std::vector<std::size_t> order(graph.size);
  std::iota(order.begin(), order.end(), 0);
  return cheapest_in_order(graph, order);
}

std::optional<Route> cheapest_in_any_order(const RouteGraph& graph, double cutoff) {
  std::vector<double> allowances = least_to_finish(graph);
  if (allowances[0] == impossible || allowances[0] > cutoff) return std::nullopt;
  for (double& rest : allowances) rest = rest == impossible ? -impossible : cutoff - rest;
  auto route = Search(graph, states_in_any_order(graph)).cheapest(allowances);
  return route && route->score.cost <= cutoff ? route : std::nullopt;
}

}  // namespace baton
