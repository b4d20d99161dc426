#pragma once

#include "planner/route_prices.hpp"

namespace baton {

// A cheap route, found by a beam search that the prices guide. There may be one though this finds
// none.
std::optional<Route> guided_route(const RouteGraph& graph, const RoutePrices& prices);

// Shakes a route's order and hosts this many times, cuts each result afresh, and keeps what is no
// dearer. The graph is a whole one.
Route shaken(const RouteGraph& graph, Route route, int times);

}  // namespace baton
