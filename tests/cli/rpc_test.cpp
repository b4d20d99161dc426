#include <thread>

#include "base/text.hpp"
#include "probe/rpc_server.hpp"
#include "runtime/model/model_runner.hpp"
#include "tests/cli/program.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

struct RpcServer {
  RpcServer() {
    for (const Instant deadline = after(patience);; std::this_thread::sleep_for(Seconds(0.01))) {
      try {
        count_rpc_devices(address, patience);
        return;
      } catch (const Error&) {
        REQUIRE((Clock::now() < deadline && !process.wait(Clock::now())));
      }
    }
  }

  std::string device() const { return fmt::format("device = 'rpc:{}'\n", address.text()); }

  Address address = free_addresses(1).front();
  Subprocess process{{BATON_RPC_SERVER, address.text()}};
};

}  // namespace

TEST_CASE("a stage runs on ggml's RPC server, which the plan marks, and again in the next run") {
  const SeededFile file({});
  const RpcServer server;
  const User user;
  const RunningWorker driver(user);
  user.write_cluster(fmt::format("model = '{}'", file.path.string()),
                     {{driver.address, server.device() + "layers = '0:4'\nckpt_dir = 'none'"},
                      {free_addresses(1).front(), "layers = '4:6'\ndevice = 'cpu'"}});
  ModelRunner whole(file.source,
                    {.layers = {0, 6}, .workload = {.context = 1024, .logit_rows = 3}});
  const auto expected = whole.forward({{{0, 0, 3, 3}}, {5, 6, 7}}, {});
  for (int run = 0; run < 2; ++run) {
    user.output_of({"run", "--tokens", "5,6,7", "-n", "2", "--logits", "out"});
    std::ifstream written(user.dir() / "out");
    CHECK(relative_error(std::vector(std::istream_iterator<float>(written), {}), expected) < 0.01);
  }
  check_mentions(user.output_of({"plan"}), {"rpc:" + server.address.text(), "not authenticated"});

  user.write_cluster(fmt::format("model = '{}'", file.path.string()),
                     {{driver.address, fmt::format("device = 'rpc:{}:1'", server.address.text())}});
  check_failed(user.run({"plan"}), 1, {server.address.text(), "no device 1"});
}

TEST_CASE("an RPC server that dies or hangs is an ordinary failure, which its worker outlives") {
  const SeededFile file({});
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const RpcServer server;
    const User user;
    RunningWorker driver(user);
    user.write_cluster(fmt::format("model = '{}'\nfailure_timeout_secs = 1", file.path.string()),
                       {{driver.address, server.device()},
                        {free_addresses(1).front(), "role = 'standby'\ndevice = 'cpu'"}});
    Subprocess run(user.command({"run", "--tokens", "5,6,7", "-n", "900", "--temp", "1"}));
    while (run.output().empty()) REQUIRE(run.read_more(after(patience)));
    ::kill(server.process.pid(), signal);
    const Subprocess::Exit exit = run.wait(after(patience)).value();
    CHECK_MESSAGE(exit.code == 0, exit.errors);
    CHECK(split(trim(exit.output), ' ').size() == 900);
    check_mentions(exit.errors, {"running on"});
    if (signal == SIGKILL) check_mentions(exit.errors, {"RPC server"});
    for (const Instant deadline = after(patience); !children_of(driver.process.pid()).empty();)
      REQUIRE((Clock::now() < deadline && !driver.process.wait(after(Seconds(0.05)))));
  }
}

TEST_CASE("a server of another version, a silent one and a missing one are refused by name") {
  const RawListener server;
  const auto answering = [&](std::string_view answer) {
    const std::jthread serving([&] {
      const Descriptor client = server.accept();
      std::array<char, 64> request{};
      ::recv(client.get(), request.data(), request.size(), 0);
      ::send(client.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
    });
    count_rpc_devices(server.address, patience);
  };
  using namespace std::string_view_literals;
  check_refuses<Error>([&] { answering("\3\0\0\0\0\0\0\0\3\6\0"sv); },
                       {server.address.text(), "protocol 3.6.0"});
  check_refuses<Error>([&] { answering("HTTP/1.1 400 Bad Request"); }, {"does not speak"});
  check_refuses<Error>([&] { answering(""); }, {"hung up"});
  check_refuses<Error>([&] { count_rpc_devices(server.address, Seconds(0.05)); },
                       {"did not answer"});
  check_refuses<Error>([] { count_rpc_devices(free_addresses(1).front(), patience); },
                       {"cannot be reached"});
}

}  // namespace baton::testing
