#include <doctest/doctest.h>

#include <cmath>

#include "runtime/kernels/row_nodes.hpp"
#include "tests/kernels/test_graph.hpp"

namespace baton::testing {
namespace {

constexpr unsigned seeds = 8;

void add_scaled(std::vector<double>& all, const std::vector<double>& row, double weight) {
  for (auto sum = all.end() - std::ssize(row); const double value : row) *sum++ += weight * value;
}

}  // namespace

TEST_CASE("the set that BATON_KERNELS names is among those tested") {
  CHECK_NOTHROW(chosen_kernel_set());
}

TEST_CASE("norms match a reference in double precision") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    TestGraph graph(seed);
    ggml_tensor* x = graph.random(GGML_TYPE_F32, graph.between(1, 700), graph.between(1, 5), 2);
    ggml_tensor* gains = seed % 2 == 0 ? graph.random(GGML_TYPE_F32, x->ne[0], 1) : nullptr;
    const auto each = gains != nullptr ? row_of(*gains, 0, 0) : std::vector<double>(x->ne[0], 1);
    std::vector<double> exact;
    for (std::int64_t i = 0; i < ggml_nrows(x); ++i) {
      const std::vector<double> row = row_of(*x, i, 0);
      const double size = std::sqrt(dot(row, row) / static_cast<double>(row.size()) + 0.25);
      for (std::size_t at = 0; at < row.size(); ++at) exact.push_back(row[at] / size * each[at]);
    }
    check_every_set(exact, [&](const KernelSet* set, int threads) {
      return graph.compute(norm_node(graph.context(), set, x, 0.25F, gains), threads);
    });
  }
}

TEST_CASE("so do weighted sums of a token's rows") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    TestGraph graph(seed);
    ggml_tensor* rows =
        graph.random(GGML_TYPE_F32, graph.between(1, 300), 1 + seed, graph.between(1, 5));
    ggml_tensor* weights = graph.random(GGML_TYPE_F32, rows->ne[1], rows->ne[2]);
    std::vector<double> exact;
    for (std::int64_t token = 0; token < rows->ne[2]; ++token) {
      exact.resize(exact.size() + rows->ne[0]);
      for (std::int64_t i = 0; const double weight : row_of(*weights, token, 0))
        add_scaled(exact, row_of(*rows, i++, token), weight);
    }
    check_every_set(exact, [&](const KernelSet* set, int threads) {
      return graph.compute(mix_node(graph.context(), set, rows, weights), threads);
    });
  }
}

TEST_CASE("so does the mixing of residual streams") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    TestGraph graph(seed);
    ggml_tensor* x = graph.random(GGML_TYPE_F32, graph.between(1, 300), graph.between(1, 5));
    ggml_tensor* streams = graph.random(GGML_TYPE_F32, x->ne[0], 4, x->ne[1]);
    ggml_tensor* shares = graph.random(GGML_TYPE_F32, 4, x->ne[1]);
    ggml_tensor* mixing = graph.random(GGML_TYPE_F32, 4, 4, x->ne[1]);
    std::vector<double> exact;
    for (std::int64_t row = 0; row < ggml_nrows(streams); ++row) {
      const auto [token, to] = std::div(row, std::int64_t{4});
      exact.resize(exact.size() + x->ne[0]);
      add_scaled(exact, row_of(*x, token, 0), row_of(*shares, token, 0)[to]);
      for (int from = 0; from < 4; ++from)
        add_scaled(exact, row_of(*streams, from, token), row_of(*mixing, from, token)[to]);
    }
    check_every_set(exact, [&](const KernelSet* set, int threads) {
      return graph.compute(remix_node(graph.context(), set, x, streams, shares, mixing), threads);
    });
  }
}

}  // namespace baton::testing
