#include "planner/ways_to_fit.hpp"

#include "planner/requantise.hpp"
#include "tests/planner/scenario.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// Eight F16 layers of 302 MB, each of which caches 16 kB a token, on two nodes.
struct Cramped : Scenario {
  TensorIndex index;

  Cramped(double ram_gigabytes, int context, int streams = 1) {
    const auto add_matrix = [&](const std::string& stem, std::int64_t rows) {
      index.tensors.push_back({stem + ".weight", {4096, rows}, TensorType::parse("F16")});
    };
    add_matrix("token_embd", 8192);
    for (int layer = 0; layer < 8; ++layer) {
      add_matrix(fmt::format("blk.{}.attn_k", layer), 4096);
      add_matrix(fmt::format("blk.{}.ffn_up", layer), 32'768);
    }
    add(ram_gigabytes);
    add(ram_gigabytes);
    cluster.workload.context = context;
    cluster.workload.streams = streams;
    model = price_model(index, cluster);
  }

  std::string ways() const {
    return ways_to_fit(cluster, caps, index, workload_for(cluster, index));
  }

  bool fits() const {
    return std::holds_alternative<Plan>(plan(cluster, caps, model, workload_for(cluster, index)));
  }
};

int number_after(const std::string& text, std::string_view lead) {
  REQUIRE_MESSAGE(text.contains(lead), text);
  return std::stoi(text.substr(text.find(lead) + lead.size()));
}

TEST_CASE("the suggested context and streams fit, and one more of either does not") {
  for (const double ram : {2.0, 2.3, 2.6}) {
    const std::string ways = Cramped(ram, 4096, 8).ways();
    const int context = number_after(ways, "context = ");
    CHECK(Cramped(ram, context, 8).fits());
    CHECK(!Cramped(ram, context + 1, 8).fits());
    const int streams = number_after(ways, "streams = ");
    CHECK(Cramped(ram, 4096, streams).fits());
    CHECK(!Cramped(ram, 4096, streams + 1).fits());
  }
}

TEST_CASE("the suggested precision is the widest that fits") {
  Cramped s(0.92, 4096);
  check_mentions(s.ways(), {R"(precision_ladder = ["q5_k"])"});
  CHECK(!s.ways().contains("context ="));
  s.model = price_model(s.index, s.cluster, TensorType::parse("q5_k"));
  CHECK(s.fits());
  s.model = price_model(s.index, s.cluster, TensorType::parse("q6_k"));
  CHECK(!s.fits());
}

TEST_CASE("where nothing would do, only more memory is suggested") {
  check_mentions(Cramped(0.2, 4096).ways(), {"No context or precision", "add a node"});
  check_mentions(Cramped(0.2, 4096).refused().message, {"GB short at context 4096"});
}

}  // namespace
}  // namespace baton::testing
