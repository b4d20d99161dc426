#include <cmath>
#include <fstream>
#include <random>
#include <thread>
#include <utility>

#include "tests/support/mentions.hpp"
#include "tests/transport/raw_socket.hpp"
#include "tests/transport/server.hpp"
#include "transport/payload.hpp"
#include "transport/tls.hpp"

namespace baton::testing {
namespace {

const ClusterKey key = ClusterKey::generate();

// Holds the key and has greeted, but says only what the test writes.
struct HandDrivenClient {
  explicit HandDrivenClient(const Address& address) : tls(new_tls_context(), connect_raw(address)) {
    use_credentials(tls.ssl.get(), credentials);
    REQUIRE(SSL_connect(tls.ssl.get()) == 1);
    write({.kind = frame_kind::greeting});
  }

  void write(const FrameHeader& header) const { SSL_write(tls.ssl.get(), &header, sizeof header); }

  // For frames without a payload.
  FrameHeader read() const {
    FrameHeader header;
    REQUIRE(SSL_read(tls.ssl.get(), &header, sizeof header) == sizeof header);
    return header;
  }

  TlsCredentials credentials{key};
  RawTls tls;
};

void check_reachable(const char* listen, const char* host) {
  Server server(key, {}, listen);
  Network network(key);
  Connection client = network.dial({host, server.listener.address().port}).get();
  client.send({.epoch = 7});
  CHECK(server.next_client().receive(patience).epoch == 7);
}

}  // namespace

TEST_CASE("frames of any size arrive whole and in order") {
  Server server(key);
  Network network(key);
  Connection client = network.dial(server.listener.address()).get();
  Connection accepted = server.next_client();
  std::mt19937 random(1);
  std::vector<Frame> frames;
  for (std::uint32_t i = 0; i < 100; ++i) {
    Frame frame{.kind = static_cast<std::uint16_t>(frame_kind::first_user + i), .epoch = i};
    frame.payload.resize(random() % (1U << (i % 21)));
    for (std::byte& byte : frame.payload) byte = static_cast<std::byte>(random());
    client.send(frame);
    frames.push_back(std::move(frame));
  }
  for (const Frame& sent : frames) {
    const Frame received = accepted.receive(patience);
    CHECK((received.kind == sent.kind && received.epoch == sent.epoch));
    CHECK(received.payload == sent.payload);
  }
}

TEST_CASE("a host name connects") { check_reachable("localhost:0", "localhost"); }

TEST_CASE("IPv6 connects" * doctest::skip(std::ifstream("/proc/net/if_inet6").peek() == EOF)) {
  check_reachable("[::1]:0", "::1");
}

TEST_CASE("what was sent before closing is still delivered") {
  Server server(key);
  Network network(key);
  network.dial(server.listener.address()).get().send({.epoch = 3});
  Connection accepted = server.next_client();
  CHECK(accepted.receive(patience).epoch == 3);
  check_refuses<LinkError>([&] { accepted.receive(patience); }, {"127.0.0.1", "lost"});
}

TEST_CASE("a closed port and a silent one are told apart") {
  Network network(key, {.timeout = Seconds(0.2)});
  const Address closed = RawListener().address;
  check_refuses<NobodyListens>([&] { network.dial(closed).get(); }, {closed.text()});
  const RawListener silent;
  check_refuses<LinkError>([&] { network.dial(silent.address).get(); },
                           {silent.address.text(), "no answer within 200 ms"});
}

TEST_CASE("another protocol version is refused with both numbers") {
  Server server(key, {.announced_version = 99});
  Network network(key);
  check_refuses<LinkError>([&] { network.dial(server.listener.address()).get(); },
                           {server.listener.address().text(), "version 99",
                            fmt::format("version {}", protocol_version)});
}

TEST_CASE("an idle peer stays connected and a silent one does not") {
  const NetworkOptions brief{.timeout = Seconds(1)};
  Server server(key, brief);
  Network network(key, brief);
  const Connection idle = network.dial(server.listener.address()).get();
  Connection from_idle = server.next_client();
  const HandDrivenClient silent(server.listener.address());
  check_refuses<LinkError>([&] { server.next_client().receive(Seconds(60)); }, {"silent for 1"});
  check_refuses<LinkError>([&] { from_idle.receive(Seconds(0.2)); }, {"no reply within"});
  CHECK(from_idle.is_open());
}

TEST_CASE("a shorter timeout applies at once, and not before 95% of it has passed") {
  Server server(key, {.timeout = Seconds(36000)});
  const HandDrivenClient silent(server.listener.address());
  Connection accepted = server.next_client();
  const auto start = Clock::now();
  accepted.set_timeout(Seconds(0.2));
  check_refuses<LinkError>([&] { accepted.receive(patience); }, {"silent for 200 ms"});
  CHECK(Clock::now() - start >= Seconds(0.19));  // a slow machine only makes this truer
}

TEST_CASE("a longer timeout spares a peer that the network's would not") {
  Server server(key, {.timeout = Seconds(0.5)});
  const HandDrivenClient silent(server.listener.address());
  Connection accepted = server.next_client();
  accepted.set_timeout(Seconds(600));
  check_refuses<LinkError>([&] { accepted.receive(Seconds(0.7)); }, {"no reply within"});
}

TEST_CASE("a silent peer is sent ten heartbeats in a timeout, however often that is set") {
  Server server(key, {.timeout = Seconds(36000)});
  const HandDrivenClient silent(server.listener.address());
  Connection accepted = server.next_client();
  CHECK(silent.read().kind == frame_kind::greeting);
  CHECK(silent.read().kind == frame_kind::heartbeat);
  for (int i = 0; i < 10; ++i) {
    accepted.set_timeout(Seconds(0.2));
    CHECK(silent.read().kind == frame_kind::heartbeat);
  }
  char more = 0;
  CHECK(SSL_read(silent.tls.ssl.get(), &more, 1) <= 0);
}

TEST_CASE("a network that stalled for longer than the timeout does not blame its peer") {
  Server server(key);
  const HandDrivenClient peer(server.listener.address());
  Connection accepted = server.next_client();
  BlockingQueue<Arrival> arrivals;
  bool stalled = false;
  accepted.subscribe([&](Arrival arrival) {
    if (!std::exchange(stalled, true)) std::this_thread::sleep_for(Seconds(1.2));
    arrivals.push(std::move(arrival));
  });
  accepted.set_timeout(Seconds(1));
  for (const std::uint32_t epoch : {1U, 2U}) {
    std::this_thread::sleep_for(Seconds(0.05));  // lets overdue ticks run first
    peer.write({.kind = frame_kind::first_user, .epoch = epoch});
    CHECK(std::holds_alternative<Frame>(arrivals.pop(after(patience)).value()));
  }
  accepted.close();
}

TEST_CASE("a timeout that no clock can count is refused") {
  Server server(key);
  Network network(key);
  Connection client = network.dial(server.listener.address()).get();
  for (const double seconds : {0.0, -1.0, 1e300, std::nan("")})
    check_refuses<Error>([&] { client.set_timeout(Seconds(seconds)); }, {"a timeout must be"});
}

TEST_CASE("a bad frame closes that connection and no other") {
  Server server(key);
  Network network(key);
  Connection good = network.dial(server.listener.address()).get();
  Connection from_good = server.next_client();
  const std::pair<FrameHeader, const char*> cases[] = {{{.length = 0xffffffff}, "the limit is"},
                                                       {{.magic = {'H', 'T', 'T', 'P'}}, "not a"}};
  for (const auto& bad : cases) {
    const HandDrivenClient client(server.listener.address());
    client.write(bad.first);
    check_refuses<LinkError>([&] { server.next_client().receive(patience); }, {bad.second});
  }
  good.send({.epoch = 5});
  CHECK(from_good.receive(patience).epoch == 5);
}

TEST_CASE("a payload's counts are checked before anything is allocated") {
  PayloadWriter writer;
  writer.put<std::uint32_t>(0xffffffff);
  const auto bytes = writer.take();
  check_refuses<Error>([&] { PayloadReader(bytes).get_array<double>(); }, {"bytes short"});
  check_refuses<Error>([&] { PayloadReader(bytes).expect_end(); }, {"4 bytes too many"});
}

}  // namespace baton::testing
