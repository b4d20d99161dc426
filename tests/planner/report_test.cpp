#include "planner/report.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "planner/glm_flash_index.hpp"
#include "planner/text_table.hpp"
#include "tests/planner/scenario.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// A GPU stage and a paging stage with a standby, and a node that is too small.
Scenario varied() {
  Scenario s{.model = price_model(glm_flash_shaped_index(), {})};
  s.add(32).address = Address::parse("192.168.100.101:19100");
  s.caps[0].devices.push_back(gpu(24));
  s.add(16);
  s.add_standby(16, 1);
  s.add(0.1);
  for (const int node : {0, 1, 2}) s.caps[node].has_checkpoint = true;
  return s;
}

TEST_CASE("columns align, and a short row's last cell runs on without widening any") {
  TextTable table({{"A"}, {"B", TextTable::Align::right}, {"C"}});
  table.add_row({"one", "22", ""});
  table.add_row({"", "a long remark"});
  CHECK(table.text("> ") == "> A     B  C\n> one  22\n>      a long remark\n");
}

TEST_CASE("the summary and the table say everything within 100 columns") {
  const Scenario s = varied();
  const std::string text = model_summary(s.model, s.cluster.workload) + plan_table(s.planned());
  check_mentions(text, {"45 layers", "8 of 288", "11 latent, 34 recurrent", "first", "last",
                        "standby", "backs n1:1", "cuda:0+cpu", "on disk", "GPU memory", "unused",
                        "Critical path", "tokens/s"});
  for (const std::string_view line : split(text, '\n')) CHECK_MESSAGE(line.size() <= 100, line);
}

TEST_CASE("a retirement's report has both plans and what moves") {
  const Scenario s = varied();
  check_mentions(retirement_report(s.planned(), std::get<Retirement>(s.without(1))),
                 {"Before", "After retiring n1:1", "Standby n2:1", "nothing moves"});
  Scenario plain;
  plain.cluster.workload.prompt_tokens = 100;
  plain.add(20);
  plain.add(20);
  check_mentions(retirement_report(plain.planned(), std::get<Retirement>(plain.without(0))),
                 {"12.2 GB moves", "0:12    n0:1  n1:1"});
}

TEST_CASE("a plan's JSON has the documented fields") {
  const Plan plan = varied().planned();
  const auto json = nlohmann::json::parse(plan_json(plan));
  const Stage& last = plan.stages.back();
  CHECK(json["stages"].back() == nlohmann::json{{"addr", last.address.text()},
                                                {"rank", 0},
                                                {"layers", {last.layers.begin, 45}},
                                                {"weight_bytes", last.weight_bytes},
                                                {"paged_bytes", last.paged_bytes},
                                                {"cache_bytes", last.cache_bytes},
                                                {"resident_bytes", last.resident_bytes},
                                                {"budget_bytes", last.budget_bytes},
                                                {"seconds", last.seconds}});
  CHECK(json["standbys"][0]["standby_for"] == "n1:1");
  CHECK(json["unused"][0]["addr"] == "n3:1");
  CHECK(json["seconds_per_token"] == plan.seconds_per_token);
  CHECK(json["tokens_per_second"] == plan.tokens_per_second);
}

TEST_CASE("an unusable GPU is shown with its reason and no figures") {
  const NodeCaps caps{
      .devices = {cpu(), {.name = "cuda:0", .description = "Big GPU", .unusable = "no back end"}}};
  const Address address = Scenario::address(0);
  const std::string text = caps_table({&address, 1}, {&caps, 1});
  check_mentions(text, {"20.0 GB/s", "cuda:0  Big GPU is unusable: no back end\n", "unknown"});
}

}  // namespace
}  // namespace baton::testing
