#pragma once

// The models and clusters that the planner is measured on. docs/search.md lists their figures.

#include <string>
#include <vector>

#include "planner/cluster.hpp"
#include "planner/model_cost.hpp"

namespace baton::bench {

struct Case {
  std::string name;
  ModelCost model;
  Cluster cluster;
  std::vector<NodeCaps> caps;
};

// prima.cpp's home cluster and Helix's three.
std::vector<Case> published_cases();

// Two to eight home and office machines, and one of five models.
Case mixed_case(unsigned seed);

// Distinct nodes in network zones, and 80 layers that need about `stages` of them.
Case scale_case(int nodes, int stages, bool experts, unsigned seed);

}  // namespace baton::bench
