#include "tests/recovery/traffic.hpp"

namespace baton::testing {

using nlohmann::json;

TEST_CASE("workers keep their weights for the next coordinator, even with no memory to spare") {
  Rig rig({.standby_for = 0, .room = Room::a_third});
  rig.serve();
  for (int restarts = 0; const int signal : {SIGKILL, SIGTERM}) {
    auto cut_short = submit(rig.api(), long_job());
    rig.stop_server(signal);
    cut_short.wait();
    rig.wait_for_state(0, "unclaimed");
    rig.serve();
    ++restarts;
    REQUIRE(rig.route() == std::vector{0, 1, 2});
    require_whole(complete(rig.api(), jobs()[1]), jobs()[1]);
    for (int node = 0; node < most_nodes; ++node) {
      rig.worker(node).wait_for("kept layers", restarts);
      REQUIRE(rig.worker(node).count("loaded layers") == 1);
    }
  }
}

TEST_CASE("a second coordinator is told that the workers are busy, and questions are answered") {
  Rig rig({.room = Room::a_third});
  rig.serve();
  const User& user = rig.user();
  Subprocess run(user.command(jobs()[0].run_arguments()));
  Subprocess serve(user.command({"serve", "--listen", "127.0.0.1:0"}));
  Traffic traffic(rig);
  check_failed(run.wait(after(patience)).value(), 1, {"busy"});
  check_failed(serve.wait(after(patience)).value(), 1, {"busy"});

  check_mentions(user.output_of({"status"}), {"coordinator: serving", name_of(2)});
  REQUIRE(json::parse(user.output_of({"plan", "--json"})).at("stages").size() == 3);
  user.dir().write("one.toml", fmt::format("[[node]]\naddr = '{}'\ndevice = 'cpu'", name_of(1)));
  const json probed = json::parse(user.output_of({"probe", "--json", "one.toml"}));
  REQUIRE(nodes_in(probed.at("nodes")) == std::vector{1});
  traffic.finish();
  REQUIRE(rig.server().count("running on") == 0);
}

}  // namespace baton::testing
