#include "runtime/pipeline/messages.hpp"

#include <random>

#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

Step sample_step(HopPrecision precision, float value) {
  return {.id = 9,
          .batch = {{{1, 5, 2, 1}}, {7, 8}},
          .draws = {{{.temperature = 0.5F, .seed = 3}, 4}},
          .copies = {{0, 1, 5}},
          .precision = precision,
          .hidden = {value, -2}};
}

float after_hop(HopPrecision precision, float value) {
  return std::get<Step>(decode(encode(sample_step(precision, value)))).hidden[0];
}

std::optional<Message> decode_or_refuse(const Frame& frame) try {
  return decode(frame);
} catch (const Error&) {
  return std::nullopt;
}

const Load sample_load{1, {{0, 4}, StageRole::first}};

}  // namespace

TEST_CASE("hidden states keep the precision they travel in, and never overflow silently") {
  CHECK(after_hop(HopPrecision::f32, 1.001F) == 1.001F);
  CHECK(after_hop(HopPrecision::f16, 1.001F) == 1.0009765625F);
  CHECK(after_hop(HopPrecision::bf16, 1.001F) == 1);
  CHECK(after_hop(HopPrecision::bf16, 131072) == 131072);
  check_refuses<Error>([] { after_hop(HopPrecision::f16, 131072); }, {"too large for f16"});
}

TEST_CASE("messages survive the wire, and damaged ones are errors at worst") {
  const Message messages[] = {
      sample_step(HopPrecision::f16, 1),
      StepResult{4, {{1}, {2, {-1, {{2, -1}}}}}, {0.5F}},
      sample_load,
      CachePiece{3, 1, 2, 5, {7, 8}, {{{std::byte{1}}, 4, {1, 3}}, {}}},
      Holding{4, 1, {7, 8}, {{2}}},
      Connect{5, Connect::End::dials, {"::1", 1}},
      Welcome{1, "desk", {0, 1}},
      ModelIndex{"m",
                 "0123456789abcdef",
                 "e",
                 1,
                 {{{"t", {32, 2}}}, {{{"a", true}, {"b", std::vector<std::string>{"c"}}}}}},
      WeightPiece{1, {std::byte{2}}},
      Ping{},
      NodeCaps{.devices = {{"cpu"}}}};
  std::mt19937 random(1);
  for (const Message& message : messages) {
    const Frame frame = encode(message);
    CHECK(decode(frame).index() == message.index());
    CHECK(encode(decode(frame)).payload == frame.payload);
    for (std::size_t size = 0; size < frame.payload.size(); ++size) {
      Frame cut = frame;
      cut.payload.resize(size);
      CHECK_THROWS_AS(decode(cut), Error);
    }
    for (int trial = 0; trial < 300; ++trial) {
      Frame damaged = frame;
      damaged.payload[random() % frame.payload.size()] = static_cast<std::byte>(random());
      CHECK_NOTHROW(decode_or_refuse(damaged));
    }
  }
}

TEST_CASE("a number that does not fit its field is refused") {
  for (const std::string_view ticket : {"-1", "1e300", "0.5", "18446744073709551616"}) {
    const std::string text = fmt::format(R"({{"ticket":{}}})", ticket);
    const auto bytes = std::as_bytes(std::span(text));
    check_refuses<Error>([&] { decode({encode(Done{}).kind, 0, {bytes.begin(), bytes.end()}}); },
                         {"out of range"});
  }
}

TEST_CASE("an order to load is checked before a worker sizes anything by it") {
  Load load = sample_load;
  load.block.layers.end = 0;
  check_refuses<Error>([&] { decode(encode(load)); }, {"end is 0"});
  load = sample_load;
  load.block.workload.streams = -1;
  check_refuses<Error>([&] { decode(encode(load)); }, {"streams is -1"});
}

}  // namespace baton::testing
