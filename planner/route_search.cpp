#include "planner/route_search.hpp"

#include <algorithm>
#include <cmath>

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
std::vector<State> states_in_given_order(const std::vector<Candidate>& candidates) {
  std::vector<State> states;
  std::optional<std::size_t> last_required;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    states.push_back({i, last_required.value_or(0), i, !last_required, false});
    if (candidates[i].required) last_required = i;
  }
  for (std::size_t i = last_required.value_or(0); i < states.size(); ++i) states[i].may_end = true;
  return states;
}

// One state for each set of candidates and each last member of it.
std::vector<State> states_in_any_order(const std::vector<Candidate>& candidates) {
  std::size_t required = 0;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].required) required |= std::size_t{1} << i;
  }
  const std::size_t sets = std::size_t{1} << candidates.size();
  std::vector<State> states;
  std::vector<std::size_t> first_state(sets + 1);
  for (std::size_t set = 1; set < sets; ++set) {
    // Ties go to the first state, so ending on the latest candidate keeps the given order.
    for (std::size_t i = candidates.size(); i-- > 0;) {
      const std::size_t rest = set & ~(std::size_t{1} << i);
      if (rest == set) continue;
      states.push_back(
          {i, first_state[rest], first_state[rest + 1], rest == 0, (set & required) == required});
    }
    first_state[set + 1] = states.size();
  }
  return states;
}

// Dynamic programming over states and cuts.
class Search {
 public:
  explicit Search(const RouteProblem& problem)
      : problem_(problem),
        cuts_(problem.layers + 1),
        states_(problem.order == Order::any ? states_in_any_order(problem.candidates)
                                            : states_in_given_order(problem.candidates)) {}

  std::optional<Route> cheapest(double load_limit) {
    costs_.assign(states_.size() * cuts_, impossible);
    begins_.resize(costs_.size());
    double best = impossible;
    std::size_t last = 0;
    for (std::size_t state = 0; state < states_.size(); ++state) {
      extend(state, load_limit);
      const double cost = costs_[state * cuts_ + problem_.layers] + candidate(state).end_cost;
      if (states_[state].may_end && cost < best) {
        best = cost;
        last = state;
      }
    }
    if (best == impossible) return std::nullopt;
    return trace_back(last, best);
  }

 private:
  const Candidate& candidate(std::size_t state) const {
    return problem_.candidates[states_[state].candidate];
  }

  double hop_cost(std::size_t from, std::size_t to) const {
    const std::vector<double>& hops = candidate(from).hop_cost;
    return hops.empty() ? 0 : hops[states_[to].candidate];
  }

  // Splitting a step into arriving and running makes it n + L work for each cut, not n L.
  void extend(std::size_t state, double load_limit) {
    const State& here = states_[state];
    arrivals_.assign(cuts_, impossible);
    if (here.may_start) arrivals_[0] = candidate(state).end_cost;
    for (std::size_t from = here.previous_begin; from < here.previous_end; ++from) {
      const double hop = hop_cost(from, state);
      for (int cut = 1; cut < problem_.layers; ++cut) {
        arrivals_[cut] = std::min(arrivals_[cut], costs_[from * cuts_ + cut] + hop);
      }
    }
    // Going backwards leaves ties with the latest cut, so that earlier stages fill first.
    for (int begin = problem_.layers - 1; begin >= 0; --begin) {
      const double arrival = arrivals_[begin];
      if (arrival == impossible) continue;
      std::size_t cell = state * cuts_ + begin;
      for (const Score& score : candidate(state).scores[begin]) {
        ++cell;
        if (arrival + score.cost < costs_[cell] && score.load <= load_limit) {
          costs_[cell] = arrival + score.cost;
          begins_[cell] = begin;
        }
      }
    }
  }

  std::size_t best_previous(std::size_t state, int cut) const {
    const auto arrival = [&](std::size_t from) {
      return costs_[from * cuts_ + cut] + hop_cost(from, state);
    };
    std::size_t best = states_[state].previous_begin;
    for (std::size_t from = best; from < states_[state].previous_end; ++from) {
      if (arrival(from) < arrival(best)) best = from;
    }
    return best;
  }

  Route trace_back(std::size_t state, double cost) const {
    Route route{.cost = cost};
    for (int end = problem_.layers; end > 0;) {
      const int begin = begins_[state * cuts_ + end];
      route.legs.push_back({states_[state].candidate, {begin, end}});
      route.load = std::max(route.load, candidate(state).scores[begin][end - begin - 1].load);
      if (begin > 0) state = best_previous(state, begin);
      end = begin;
    }
    std::ranges::reverse(route.legs);
    return route;
  }

  const RouteProblem& problem_;
  std::size_t cuts_;
  std::vector<State> states_;
  std::vector<double> costs_;  // by state and cut: the cheapest cover of the layers before the cut
  std::vector<int> begins_;    // where that cover's last range begins
  std::vector<double> arrivals_;
};

std::vector<double> distinct_loads(const RouteProblem& problem) {
  std::vector<double> loads;
  for (const Candidate& candidate : problem.candidates) {
    for (const std::vector<Score>& row : candidate.scores) {
      for (const Score& score : row) {
        if (score.cost != impossible) loads.push_back(score.load);
      }
    }
  }
  std::ranges::sort(loads);
  loads.erase(std::ranges::unique(loads).begin(), loads.end());
  return loads;
}

}  // namespace

bool can_try_any_order(std::size_t candidates, int layers) {
  const double states = std::exp2(candidates) * candidates;
  return candidates <= 12 && states * layers * (candidates + layers) <= 0x1p27;
}

std::optional<Route> cheapest_route(const RouteProblem& problem, double load_limit) {
  return Search(problem).cheapest(load_limit);
}

std::optional<Route> lightest_route(const RouteProblem& problem) {
  return shortest_period_route(problem, std::numeric_limits<double>::infinity());
}

std::optional<Route> shortest_period_route(const RouteProblem& problem, double streams) {
  Search search(problem);
  std::optional<Route> best = search.cheapest(impossible);
  const auto rank = [&](const Route& route) {
    return std::pair(std::max(route.load, route.cost / streams), route.cost);
  };
  if (!best || best->load <= best->cost / streams) return best;

  // As the limit on load falls, the cheapest route's cost rises. The best route is on one side or
  // the other of where the two cross, and bisection tries both.
  const std::vector<double> loads = distinct_loads(problem);
  std::size_t low = 0;
  std::size_t high = std::ranges::lower_bound(loads, best->load) - loads.begin();
  while (low < high) {
    const std::size_t middle = (low + high) / 2;
    const std::optional<Route> route = search.cheapest(loads[middle]);
    if (route && rank(*route) < rank(*best)) best = route;
    if (route && route->cost / streams <= loads[middle]) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return best;
}

}  // namespace baton
