#include "runtime/model/model_blocks.hpp"
#include "runtime/pipeline/worker.hpp"
#include "tests/recovery/traffic.hpp"

namespace baton::testing {
namespace {

using Nodes = std::vector<int>;

Nodes with_standby_at(int stage) {
  Nodes route{0, 1, 2};
  route.at(stage) = 3;
  return route;
}

// A worker in this process, whose loads wait until the gate is opened.
class GatedWorker {
 public:
  GatedWorker(const Rig& rig, int node)
      : network_(rig.key()),
        worker_(network_, address_of(node),
                {.threads = 1,
                 .cache_dir = rig.user().dir() / "cache",
                 .make_block = [this](const BlockSpec& spec) {
                   is_loading_ = true;
                   is_open_.wait(false);
                   return blocks_.declare(spec);
                 }}) {}
  ~GatedWorker() { open(); }

  void wait_until_loading() const {
    wait_until("a load", [&] { return is_loading_.load(); });
  }

  void open() {
    is_open_ = true;
    is_open_.notify_all();
  }

 private:
  ModelBlocks blocks_{std::make_shared<TensorSource>(read_gguf_index(model_file()))};
  std::atomic<bool> is_loading_ = false;
  std::atomic<bool> is_open_ = false;
  Network network_;
  Worker worker_;
};

}  // namespace

TEST_CASE("a standby takes over from any stage that is killed or frozen, and no token changes") {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    for (const int stage : {0, 1, 2}) {
      CAPTURE(signal);
      CAPTURE(stage);
      Rig rig({.standby_for = stage, .failure_timeout = signal == SIGSTOP ? 1.0 : 60});
      rig.serve();
      Traffic traffic(rig);
      rig.worker(stage).signal(signal);
      rig.server().wait_for("running on");
      traffic.finish();
      rig.kill_worker(stage);
      REQUIRE(rig.route() == with_standby_at(stage));
      REQUIRE(rig.worker(3).count("loaded layers") == 1);
    }
  }
}

TEST_CASE("a stage may be killed during prefill") {
  for (const int stage : {0, 2}) {
    CAPTURE(stage);
    Rig rig({.standby_for = stage});
    rig.serve();
    rig.worker(1).signal(SIGSTOP);  // so that the prompt cannot get through
    auto reply = submit(rig.api(), long_job());
    rig.kill_worker(stage);
    rig.worker(1).signal(SIGCONT);
    require_whole(reply.get(), long_job());
    REQUIRE(rig.route() == with_standby_at(stage));
  }
}

TEST_CASE("a stage may be killed during the first load") {
  for (const auto standby_for : {std::optional(0), std::optional<int>()}) {
    Rig rig({.standby_for = standby_for});
    rig.kill_worker(2);
    GatedWorker last(rig, 2);
    rig.start_server();
    last.wait_until_loading();
    rig.kill_worker(0);
    rig.server().wait_for(name_of(0) + ": ");
    REQUIRE(health(rig.api()).status == 503);
    last.open();
    rig.wait_until_serving();
    require_whole(complete(rig.api(), jobs()[1]), jobs()[1]);
    REQUIRE(rig.route().size() == (standby_for ? 3 : 2));
  }
}

TEST_CASE("a second node may be killed during the recovery") {
  for (const int second : {3, 2}) {
    CAPTURE(second);
    Rig rig({.standby_for = 1});
    rig.serve();
    Traffic traffic(rig);
    rig.worker(3).signal(SIGSTOP);  // so that the recovery cannot end
    rig.kill_worker(1);
    rig.server().wait_for(name_of(1) + ": ");
    rig.kill_worker(second);
    if (second != 3) rig.worker(3).signal(SIGCONT);
    traffic.flow();
    traffic.finish();
    REQUIRE(rig.route().size() == 2);
  }
}

TEST_CASE("run carries its reply through the loss of a stage") {
  Rig rig({.standby_for = 2});
  Daemon run(rig.user(), long_job().run_arguments());
  while (run.process.output().empty()) REQUIRE(run.process.read_more(after(patience)));
  rig.kill_worker(2);
  const Subprocess::Exit exit = run.process.wait(after(patience)).value();
  REQUIRE_MESSAGE(exit.code == 0, run.log());
  REQUIRE(exit.output == long_job().text + '\n');
  check_mentions(run.log(), {"running on"});
}

TEST_CASE("a stall shorter than the timeout changes nothing") {
  Rig rig({.standby_for = 1, .failure_timeout = 5});
  rig.serve();
  Traffic traffic(rig);
  rig.worker(1).signal(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  rig.worker(1).signal(SIGCONT);
  traffic.flow();
  traffic.finish();
  REQUIRE(rig.route() == Nodes{0, 1, 2});
  REQUIRE(rig.server().count("running on") == 0);
}

TEST_CASE("a frozen or killed standby holds up no reply") {
  Rig rig({.standby_for = 1});
  rig.serve();
  Traffic traffic(rig);
  rig.worker(3).signal(SIGSTOP);
  require_whole(complete(rig.api(), long_job()), long_job());
  REQUIRE(rig.server().count(name_of(3) + ": ") == 0);  // it has not been given up yet
  rig.kill_worker(3);
  rig.server().wait_for(name_of(3) + ": ");
  traffic.flow();
  traffic.finish();
  REQUIRE(rig.server().count("running on") == 0);
}

TEST_CASE("without a standby the survivors plan again, and the node that returns stands by") {
  for (const int stage : {0, 1, 2}) {
    CAPTURE(stage);
    Rig rig;
    rig.serve();
    Traffic traffic(rig);
    rig.kill_worker(stage);
    rig.server().wait_for("running on");
    traffic.finish();
    REQUIRE(rig.route().size() == 2);
    rig.start_worker(stage);
    rig.server().wait_for(name_of(stage) + " stands by for");
    rig.wait_for_state(stage, "standby");
  }
}

TEST_CASE("a frozen stage that wakes stands by, and takes over from its own successor") {
  Rig rig({.standby_for = 1, .room = Room::a_third, .failure_timeout = 1});
  rig.serve();
  Traffic traffic(rig);
  rig.worker(1).signal(SIGSTOP);
  rig.server().wait_for("running on");
  rig.worker(1).signal(SIGCONT);
  rig.server().wait_for(name_of(1) + " is there");
  rig.wait_for_state(1, "standby");
  rig.kill_worker(3);
  rig.server().wait_for("running on", 2);
  traffic.finish();
  REQUIRE(rig.route() == Nodes{0, 1, 2});
}

TEST_CASE("while the survivors cannot hold the model, requests fail with the node's name") {
  Rig rig({.room = Room::a_third});
  rig.serve();
  rig.worker(1).signal(SIGSTOP);
  auto streamed = submit(rig.api(), jobs()[0]);
  auto whole = submit(rig.api(), jobs()[1], Delivery::whole);
  rig.kill_worker(1);
  check_mentions(streamed.get().error, {name_of(1)});
  for (const Reply& refusal :
       {whole.get(), complete(rig.api(), jobs()[0], Delivery::streamed), health(rig.api())}) {
    REQUIRE(refusal.status == 503);
    check_mentions(refusal.error + refusal.text, {name_of(1)});
  }
  REQUIRE(rig.status().at("coordinator").at("state") == "down");

  rig.start_worker(1);
  rig.wait_until_serving();
  require_whole(complete(rig.api(), jobs()[1]), jobs()[1]);
}

TEST_CASE("serve starts without a node that does not answer, which joins when it does") {
  Rig rig({.failure_timeout = 1});
  rig.kill_worker(0);  // serve starts its own, which has no figures under its address
  rig.forget_speeds_of(0);
  rig.worker(2).signal(SIGSTOP);
  rig.serve();
  Traffic traffic(rig, 1);
  rig.worker(2).signal(SIGCONT);
  rig.server().wait_for(name_of(2) + " stands by for");
  rig.wait_for_state(2, "standby");
  traffic.finish();
  REQUIRE(rig.route().size() == 2);
  REQUIRE_FALSE(rig.forget_speeds_of(0));  // a running stage is not measured for a newcomer's sake
}

TEST_CASE("a coordinator that was frozen takes its workers back with their weights") {
  Rig rig({.failure_timeout = 1});
  rig.serve();
  rig.server().signal(SIGSTOP);
  wait_until("the workers to give it up", [&] {
    return std::ranges::all_of(rig.status().at("nodes"),
                               [](const auto& node) { return node.at("state") == "unclaimed"; });
  });
  rig.server().signal(SIGCONT);
  rig.server().wait_for("running on");
  rig.wait_until_serving();
  require_whole(complete(rig.api(), jobs()[1]), jobs()[1]);
  REQUIRE(rig.route() == Nodes{0, 1, 2});
  for (const int node : {0, 1, 2}) REQUIRE(rig.worker(node).count("loaded layers") == 1);
}

TEST_CASE("a worker that serve has started is started again") {
  Rig rig({.room = Room::a_third});
  rig.kill_worker(1);
  rig.serve();
  for (const int round : {1, 2}) {
    const std::vector<pid_t> local = children_of(rig.server().process.pid());
    REQUIRE(local.size() == 1);
    ::kill(local.front(), round == 1 ? SIGKILL : SIGTERM);
    rig.server().wait_for("running on", round);
    rig.wait_until_serving();
    require_whole(complete(rig.api(), jobs()[0]), jobs()[0]);
  }
}

}  // namespace baton::testing
