#include "runtime/pipeline/messages.hpp"
#include "tests/recovery/traffic.hpp"
#include "transport/network.hpp"

namespace baton::testing {
namespace {

// Sends the bytes and hangs up. Gives all that comes back.
std::string answer_to(const Address& worker, std::string_view bytes) {
  const Descriptor socket = connect_raw(worker);
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  ::shutdown(socket.get(), SHUT_WR);
  std::string answer;
  for (char byte = 0; ::recv(socket.get(), &byte, 1, 0) == 1;) answer += byte;
  return answer;
}

std::string bytes_of(const Message& message) {
  const std::vector<std::byte> bytes = encode_frame(encode(message));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool shakes_hands_without_a_key(const Address& worker) {
  const RawTls caller(SSL_CTX_new(TLS_client_method()), connect_raw(worker));
  return SSL_connect(caller.ssl.get()) == 1;
}

void require_refusal(Network& network, const Address& worker, const Frame& frame) {
  Connection connection = network.dial(worker).get();
  connection.send(frame);
  REQUIRE(holds<Failure>(connection.receive(patience)));
}

// The coordinator has neither lost a node or link, nor changed its plan.
void require_undisturbed(Rig& rig, Traffic& traffic, const std::string& log_before) {
  traffic.flow();
  traffic.finish();
  REQUIRE(rig.server().log() == log_before);
  REQUIRE(rig.route() == std::vector{0, 1, 2});
}

}  // namespace

TEST_CASE("callers without the key get nothing, and disturb no reply") {
  Rig rig({.standby_for = 1});
  rig.serve();
  Traffic traffic(rig);
  const std::string log = rig.server().log();
  Network outsider(ClusterKey::generate());
  std::vector<Descriptor> silent;
  for (int node = 0; node < most_nodes; ++node) {
    const Address& worker = address_of(node);
    for (int i = 0; i < 100; ++i) silent.push_back(connect_raw(worker));
    REQUIRE_FALSE(shakes_hands_without_a_key(worker));
    check_refuses<LinkError>([&] { outsider.dial(worker).get(); }, {"cluster key"});
    for (const std::string& bytes : {std::string(100'000, '\xff'), bytes_of(AskStatus{}),
                                     bytes_of(Release{}), std::string("GET / HTTP/1.1\r\n\r\n")}) {
      REQUIRE_FALSE(answer_to(worker, bytes).contains("BATN"));
    }
  }
  require_undisturbed(rig, traffic, log);
  for (char byte = 0; const Descriptor& socket : silent)
    REQUIRE(::recv(socket.get(), &byte, 1, MSG_DONTWAIT) <= 0);
}

TEST_CASE("a key holder's garbage, and its orders without a claim, disturb no reply") {
  Rig rig({.standby_for = 1});
  rig.serve();
  Traffic traffic(rig);
  const std::string log = rig.server().log();
  std::vector<Frame> frames{{.kind = 60'000}};
  for (const Message& order : std::initializer_list<Message>{
           Release{}, Unload{1}, Disconnect{1}, StandBy{3}, Forget{{0, 1}}, Skip{{1000, 2000}},
           Activate{}, Step{}, Claim{7}, Done{1}, CachePiece{}}) {
    frames.push_back(encode(order, 1));
  }
  for (std::uint16_t kind = 0; kind < std::variant_size_v<Message>; ++kind) {
    frames.push_back({static_cast<std::uint16_t>(frame_kind::first_user + kind), 1,
                      std::vector(333, std::byte{0xff})});
  }
  Network network(rig.key());
  for (const int node : {1, 3}) {
    for (const Frame& frame : frames) {
      CAPTURE(frame.kind);
      require_refusal(network, address_of(node), frame);
    }
  }
  require_undisturbed(rig, traffic, log);
}

TEST_CASE("retire and its undoing need the cluster's key") {
  Rig rig({.standby_for = 1});
  rig.serve();
  Traffic traffic(rig);
  const std::string log = rig.server().log();
  const User stranger;
  const std::string cluster = "--cluster=" + (rig.user().dir() / "cluster.toml").string();
  check_failed(stranger.run({"retire", cluster, name_of(1)}), 1, {"cluster key"});
  check_failed(stranger.run({"retire", cluster, "--undo", name_of(1)}), 1, {"cluster key"});
  require_undisturbed(rig, traffic, log);
  REQUIRE(rig.status().at("coordinator").at("retired").empty());
}

}  // namespace baton::testing
