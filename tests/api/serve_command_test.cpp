#include <httplib.h>

#include <csignal>

#include "runtime/model/seeded_model.hpp"
#include "tests/cli/program.hpp"

namespace baton::testing {
namespace {

// `baton serve` on a seeded model and one worker, once it is healthy.
struct RunningServer {
  RunningServer() : process(prepare()) {
    const std::string line = process.read_line(after(patience)).value();
    address = Address::parse(line.substr(line.rfind(' ')));
    const Instant deadline = after(patience);
    while (!is_healthy()) {
      REQUIRE(Clock::now() < deadline);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  std::vector<std::string> prepare() const {
    SeededModel{.layers = 1}.write(user.dir() / "model.gguf");
    user.write_cluster("model = 'model.gguf'", {{worker.address, ""}});
    return user.command({"serve", "--listen", "127.0.0.1:0"});
  }

  bool is_healthy() const {
    const httplib::Result health = httplib::Client(address.host, address.port).Get("/health");
    REQUIRE(health);
    return health->status == 200;
  }

  User user;
  RunningWorker worker{user};
  Subprocess process;
  Address address;
};

}  // namespace

TEST_CASE("serve refuses a taken port and a missing key before it loads, and stops at SIGTERM") {
  RunningServer server;
  const User& user = server.user;
  check_failed(user.run({"serve", "--listen", server.address.text()}), 1, {"in use"});
  user.dir().write("key", " \n");
  check_failed(user.run({"serve", "--api-key-file", "key"}), 2, {"no API key"});
  ::kill(server.process.pid(), SIGTERM);
  const Subprocess::Exit exit = server.process.wait(after(patience)).value();
  CHECK_MESSAGE(exit.code == 0, exit.errors);
}

}  // namespace baton::testing
