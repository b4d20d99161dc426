#include <nlohmann/json.hpp>

#include "planner/report.hpp"

namespace baton {
namespace {

using Json = nlohmann::ordered_json;

Json stage_json(const Stage& stage) {
  return {{"addr", stage.address.text()},
          {"rank", stage.rank},
          {"layers", {stage.layers.begin, stage.layers.end}},
          {"weight_bytes", stage.weight_bytes},
          {"paged_bytes", stage.paged_bytes},
          {"cache_bytes", stage.cache_bytes},
          {"resident_bytes", stage.resident_bytes},
          {"budget_bytes", stage.budget_bytes},
          {"seconds", stage.seconds}};
}

}  // namespace

std::string plan_json(const Plan& plan) {
  Json json{{"stages", Json::array()},
            {"standbys", Json::array()},
            {"unused", Json::array()},
            {"seconds_per_token", plan.seconds_per_token},
            {"tokens_per_second", plan.tokens_per_second}};
  for (const Stage& stage : plan.stages) json["stages"].push_back(stage_json(stage));
  for (const Standby& standby : plan.standbys) {
    json["standbys"].emplace_back(stage_json(standby.stage))["standby_for"] = standby.backs.text();
  }
  for (const UnusedNode& node : plan.unused) {
    json["unused"].push_back({{"addr", node.address.text()}, {"reason", node.reason}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace baton
