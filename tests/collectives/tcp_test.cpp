#include <csignal>

#include "base/subprocess.hpp"
#include "tests/collectives/back_end.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {

int most_ranks() { return 64; }
NetworkOptions network_options() { return {}; }
std::optional<GpuOffer> offer_of(int /*rank*/) { return std::nullopt; }
Collectives& collectives_of(ProcessGroup& group) { return group.host(); }

void in_its_memory(std::span<std::byte> bytes,
                   const std::function<void(std::span<std::byte>)>& use) {
  use(bytes);
}

TEST_CASE("ranks in different operations are told so") {
  Ranks{2}.run([](ProcessGroup& group) {
    std::vector<float> numbers(4 + group.host().rank());
    check_refuses<LinkError>([&] { group.host().all_reduce(std::span(numbers), Reduction::sum); },
                             {"another size"});
  });
}

TEST_CASE("a member that never joins is named by its address") {
  Server server(ClusterKey::generate(), {.timeout = Seconds(0.05)});
  const GroupSpec spec{"test", {server.listener.address(), {"127.0.0.1", 1}}, 0};
  check_refuses<LinkError>([&] { ProcessGroup(server.network, server.listener, spec); },
                           {"127.0.0.1:1", "did not join"});
}

TEST_CASE("frames reach the other ranks in order, and then the news that their sender has left") {
  Ranks{3}.run([](ProcessGroup& group) {
    const auto arrivals = std::make_shared<BlockingQueue<Arrival>>();
    group.subscribe([=](Arrival arrival) { arrivals->push(std::move(arrival)); });
    for (std::uint32_t epoch = 0; epoch < 3; ++epoch) {
      if (group.host().rank() == 0) {
        group.send_to_others({.epoch = epoch});
      } else {
        CHECK(std::get<Frame>(arrivals->pop(after(patience)).value()).epoch == epoch);
      }
    }
    group.host().barrier();
    if (group.host().rank() > 0)
      CHECK(std::holds_alternative<LinkError>(arrivals->pop(after(patience)).value()));
  });
}

TEST_CASE("a process that is killed or frozen in an all-reduce is named by all the others") {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const auto key = ClusterKey::generate();
    std::array<Server, 2> servers{Server(key), Server(key)};
    std::vector<Address> members{servers[0].listener.address(), servers[1].listener.address()};
    Subprocess victim({BATON_LAST_RANK, members[0].text(), members[1].text()});
    victim.write(key.text() + '\n');
    members.push_back(Address::parse(victim.read_line(after(patience)).value()));
    const auto survive = [&](int rank) {
      ProcessGroup group(servers.at(rank).network, servers.at(rank).listener,
                         {"test", members, rank, Seconds(1)});
      std::vector<float> numbers(100'000);
      const auto reduce_for_ever = [&] {
        for (int round = 0;; ++round) {
          if (round == 3 && rank == 0) ::kill(victim.pid(), signal);
          group.host().all_reduce(std::span(numbers), Reduction::sum);
        }
      };
      check_refuses<LinkError>(reduce_for_ever, {members[2].text()});
    };
    auto other = std::async(std::launch::async, survive, 1);
    survive(0);
    other.get();
  }
}

}  // namespace baton::testing
