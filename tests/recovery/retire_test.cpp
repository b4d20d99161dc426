#include "tests/recovery/traffic.hpp"

namespace baton::testing {
namespace {

using nlohmann::json;
using Nodes = std::vector<int>;

Nodes planned_route(const Rig& rig) {
  return nodes_in(json::parse(rig.user().output_of({"plan", "--json"})).at("stages"));
}

std::vector<std::filesystem::path> state_files(const Rig& rig) {
  std::error_code none;
  return {std::filesystem::directory_iterator(rig.user().dir() / "state/baton", none), {}};
}

void undo(const Rig& rig, int node) {
  check_mentions(rig.user().output_of({"retire", "--undo", name_of(node)}), {"no longer retired"});
}

void require_nothing_recomputed(const Rig& rig) {
  REQUIRE(metric(rig.api(), "recomputed_tokens_total") == 0);
}

}  // namespace

TEST_CASE("a stage that is retired under load hands its caches to its standby") {
  for (const int node : {0, 1, 2}) {
    CAPTURE(node);
    Rig rig({.standby_for = node});
    rig.serve();
    Traffic traffic(rig, streams);
    Nodes route{0, 1, 2};
    route.at(node) = 3;
    const json plan = json::parse(rig.user().output_of({"retire", "--json", name_of(node)}));
    REQUIRE(nodes_in(plan.at("stages")) == route);
    REQUIRE(rig.route() == route);
    rig.wait_for_state(node, "idle");
    traffic.finish();
    require_nothing_recomputed(rig);
  }
}

TEST_CASE("each node in turn is retired under load, and the survivors take its layers and caches") {
  for (const Room room : {Room::plenty, Room::one_block}) {
    CAPTURE(room);
    Rig rig({.room = room});
    rig.serve();
    Traffic traffic(rig, streams);
    for (const int node : {1, 0, 2}) {
      CAPTURE(node);
      const Subprocess::Exit exit = rig.user().run({"retire", name_of(node)});
      REQUIRE_MESSAGE(exit.code == 0, exit.errors);
      check_mentions(exit.errors, {"switching traffic", name_of(node) + " is retired"});
      const Nodes route = rig.route();
      REQUIRE(route.size() == 2);
      REQUIRE(!std::ranges::contains(route, node));
      traffic.flow();
      undo(rig, node);
      rig.wait_for_state(node, "standby");
    }
    traffic.finish();
    require_nothing_recomputed(rig);
  }
}

TEST_CASE("a retirement that the rest cannot bear is refused with the shortfall") {
  Rig rig({.room = Room::a_third});
  rig.serve();
  Traffic traffic(rig);
  const Subprocess::Exit exit = rig.user().run({"retire", name_of(1)});
  REQUIRE(exit.code == 1);
  check_mentions(exit.errors, {"without " + name_of(1), "GB short", name_of(0), name_of(2)});
  traffic.finish();
  REQUIRE(rig.route() == Nodes{0, 1, 2});
  REQUIRE(rig.status().at("coordinator").at("retired").empty());
  REQUIRE(state_files(rig).empty());
}

TEST_CASE("a retirement outlasts its coordinator, until it is undone") {
  Rig rig({.standby_for = 1});
  const auto cluster_file = [&] { return read_file(rig.user().dir() / "cluster.toml", megabyte); };
  const std::string as_written = cluster_file();
  rig.serve();
  rig.user().output_of({"retire", name_of(1)});
  rig.stop_server(SIGKILL);
  REQUIRE(cluster_file() == as_written);
  REQUIRE(state_files(rig).size() == 1);

  REQUIRE(planned_route(rig) == Nodes{0, 3, 2});
  REQUIRE(rig.user().output_of(jobs()[1].run_arguments()) == jobs()[1].text + '\n');
  rig.serve();
  REQUIRE(rig.route() == Nodes{0, 3, 2});
  REQUIRE(rig.status().at("coordinator").at("retired") == json::array({name_of(1)}));
  REQUIRE(rig.worker(1).count("loaded layers") == 1);

  SUBCASE("by a coordinator") {
    undo(rig, 1);
    rig.wait_for_state(1, "standby");
    rig.stop_server(SIGTERM);
  }
  SUBCASE("without one") {
    rig.stop_server(SIGTERM);
    undo(rig, 1);
  }
  REQUIRE(planned_route(rig) == Nodes{0, 1, 2});
  check_mentions(rig.user().output_of({"retire", "--undo", name_of(1)}), {"was not retired"});
}

TEST_CASE("an undo reaches a coordinator that has no worker left") {
  Rig rig;
  rig.serve();
  for (const int node : {0, 1}) rig.user().output_of({"retire", name_of(node)});
  rig.kill_worker(2);
  rig.server().wait_for("cannot serve");
  undo(rig, 0);
  rig.wait_until_serving();
  require_whole(complete(rig.api(), jobs()[0]), jobs()[0]);
}

TEST_CASE("without a coordinator, retire only shows what would follow") {
  const Rig rig;
  const Subprocess::Exit exit = rig.user().run({"retire", "--json", name_of(0)});
  check_mentions(exit.errors, {"nothing was changed"});
  REQUIRE(json::parse(exit.output).at("stages").size() == 2);
  REQUIRE(state_files(rig).empty());
}

TEST_CASE("a damaged list of retired nodes is named, and left as it is") {
  Rig rig;
  rig.serve();
  rig.user().output_of({"retire", name_of(0)});
  rig.stop_server(SIGTERM);
  const std::filesystem::path file = state_files(rig).at(0);
  for (const char* text : {R"({"version": 1, "reti)", R"({"version": 2, "retired": []})",
                           R"({"version": 1, "retired": [7]})"}) {
    std::ofstream(file) << text;
    check_failed(rig.user().run({"plan"}), 2, {file.string(), "delete it"});
    check_failed(rig.user().run({"retire", "--undo", name_of(0)}), 2, {file.string()});
    REQUIRE(read_file(file, megabyte) == text);
  }
  std::filesystem::remove(file);
  REQUIRE(planned_route(rig) == Nodes{0, 1, 2});
}

TEST_CASE("a worker that gets SIGTERM drains, exits with 0 and may come back") {
  for (const auto standby_for : {std::optional(1), std::optional<int>()}) {
    Rig rig({.standby_for = standby_for});
    rig.serve();
    Traffic traffic(rig);
    rig.worker(1).signal(SIGTERM);
    REQUIRE(rig.worker(1).exit_code() == 0);
    traffic.finish();
    require_nothing_recomputed(rig);
    REQUIRE(state_files(rig).empty());
    rig.start_worker(1);
    rig.wait_for_state(1, "standby");
  }
}

TEST_CASE("a stopping worker that nothing can replace finishes the running replies first") {
  Rig rig({.room = Room::a_third});
  rig.serve();
  rig.worker(2).signal(SIGSTOP);  // so that the reply cannot end too soon
  auto reply = submit(rig.api(), jobs()[1]);
  rig.worker(1).signal(SIGTERM);
  wait_until("the refusal of requests", [&] { return health(rig.api()).status == 503; });
  check_mentions(complete(rig.api(), jobs()[0]).error, {name_of(1), "stopping"});
  rig.worker(2).signal(SIGCONT);
  require_whole(reply.get(), jobs()[1]);
  REQUIRE(rig.worker(1).exit_code() == 0);
}

}  // namespace baton::testing
