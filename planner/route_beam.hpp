#pragma once

#include "planner/route_prices.hpp"

namespace baton {

// A cheap route, found by a beam search that the prices guide. There may be one though this finds
// none.
std::optional<Route> guided_route(const RouteGraph& graph, const RoutePrices& prices);

}  // namespace baton
