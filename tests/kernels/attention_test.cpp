#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/kernels/attention_node.hpp"
#include "tests/kernels/test_graph.hpp"

namespace baton::testing {
namespace {

const bool untuned = kernel_sets().empty();
constexpr std::array cache_types{GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_BF16, GGML_TYPE_F32};

std::span<ggml_fp16_t> mask_row(const AttentionInputs& in, std::int64_t token) {
  return {static_cast<ggml_fp16_t*>(in.mask->data) + token * in.mask->ne[0],
          static_cast<std::size_t>(in.mask->ne[0])};
}

// The tokens are the last of the positions but for some padding. By its seed, a case has a window,
// sinks, or gaps in its masks.
AttentionInputs random_case(TestGraph& graph, ggml_type type, unsigned seed, int least_before = 0) {
  const int step = type == GGML_TYPE_Q8_0 ? 32 : 8;
  const int key_length = step * graph.between(1, 160 / step);
  const int value_length = std::max(step, 16) * graph.between(1, 7);
  const int key_heads = graph.between(1, 2);
  const int heads = key_heads * graph.between(1, 7);
  const int tokens = graph.between(1, least_before > 0 ? 3 : 24);
  const int before = least_before + graph.between(0, 200);
  const int positions = before + tokens + graph.between(0, 70);
  const int window = seed % 3 == 1 ? graph.between(1, 90) : positions;
  const AttentionInputs in{graph.random(GGML_TYPE_F32, key_length, heads, tokens),
                           graph.random(type, key_length, positions, key_heads),
                           graph.random(type, value_length, positions, key_heads),
                           ggml_new_tensor_2d(graph.context(), GGML_TYPE_F16, positions, tokens),
                           seed % 2 == 1 ? graph.random(GGML_TYPE_F32, heads, 1) : nullptr,
                           1 / std::sqrt(static_cast<float>(key_length)),
                           {.gathers = seed % 3 == 2}};
  for (int token = 0; token < tokens; ++token) {
    for (int back = before + token; ggml_fp16_t& entry : mask_row(in, token)) {
      const bool is_gap = in.scattering.gathers && back > 0 && graph.between(0, 1) == 0;
      const bool shows = back >= 0 && back < window && !is_gap;
      entry = ggml_fp32_to_fp16(shows ? 0 : -std::numeric_limits<float>::infinity());
      --back;
    }
  }
  return in;
}

std::vector<double> exact_row(const AttentionInputs& in, std::int64_t head, std::int64_t token) {
  const std::int64_t key_head = head / (in.queries->ne[1] / in.keys->ne[2]);
  const std::vector<double> query = row_of(*in.queries, head, token);
  std::vector<double> mixed(in.values->ne[0]);
  double total = in.sinks != nullptr ? std::exp(row_of(*in.sinks, 0, 0)[head]) : 0;
  for (std::int64_t key = 0; key < in.keys->ne[1]; ++key) {
    if (mask_row(in, token)[key] != 0) continue;
    const double weight = std::exp(in.scale * dot(query, row_of(*in.keys, key, key_head)));
    total += weight;
    double* sum = mixed.data();
    for (const double value : row_of(*in.values, key, key_head)) *sum++ += weight * value;
  }
  for (double& value : mixed) value /= total;
  return mixed;
}

// One token by itself, on no more of the cache than it has reached.
AttentionInputs alone(TestGraph& graph, AttentionInputs in, std::int64_t token) {
  const std::span mask = mask_row(in, token);
  const std::int64_t reached = mask.rend() - std::find(mask.rbegin(), mask.rend(), 0);
  for (ggml_tensor** cache : {&in.keys, &in.values}) {
    ggml_tensor* all = *cache;
    *cache = ggml_view_3d(graph.context(), all, all->ne[0], reached, all->ne[2], all->nb[1],
                          all->nb[2], 0);
  }
  in.mask = ggml_view_1d(graph.context(), in.mask, reached, token * in.mask->nb[1]);
  in.queries = ggml_view_2d(graph.context(), in.queries, in.queries->ne[0], in.queries->ne[1],
                            in.queries->nb[1], token * in.queries->nb[2]);
  return in;
}

}  // namespace

TEST_CASE("attention is as near the exact result as ggml's, within a tenth" *
          doctest::skip(untuned)) {
  for (unsigned seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    TestGraph graph(seed);
    const ggml_type type = cache_types[seed / 3 % 4];
    const AttentionInputs in =
        random_case(graph, type, seed, seed < 12 ? 0 : 2 * stretch_positions);
    std::vector<double> exact;
    for (std::int64_t row = 0; row < ggml_nrows(in.queries); ++row) {
      const auto mixed = exact_row(in, row % in.queries->ne[1], row / in.queries->ne[1]);
      exact.insert(exact.end(), mixed.begin(), mixed.end());
    }
    const auto error_of = [&](const KernelSet* set) {
      const std::vector<float> actual = graph.compute(attention_node(graph.context(), set, in), 1);
      return std::sqrt(squared_error(actual, exact) / dot(exact, exact));
    };
    const double allowed = std::min(allowed_error(error_of(nullptr)), 2e-6);
    for (const KernelSet& set : kernel_sets()) CHECK(error_of(&set) <= allowed);
  }
}

TEST_CASE("a token attends to the same bits in any batch, on any threads and instruction set" *
          doctest::skip(untuned)) {
  for (unsigned seed = 100; seed < 131; ++seed) {
    CAPTURE(seed);
    TestGraph graph(seed);
    const AttentionInputs in = random_case(
        graph, cache_types[seed % 4], seed,
        seed < 124 ? 0 : stretch_positions * (seed == 126 ? attention_strands + 1 : 2) - 100);
    std::vector<float> expected;
    for (std::int64_t token = 0; token < in.queries->ne[2]; ++token) {
      const std::vector<float> one = graph.compute(
          attention_node(graph.context(), &kernel_sets().back(), alone(graph, in, token)), 1);
      expected.insert(expected.end(), one.begin(), one.end());
    }
    for (const KernelSet& set : kernel_sets())
      CHECK(graph.compute(attention_node(graph.context(), &set, in), 1 + seed % 5) == expected);
  }
}

TEST_CASE("NaNs in the hidden part of a cache change nothing" * doctest::skip(untuned)) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    TestGraph graph(seed);
    const AttentionInputs in = random_case(graph, GGML_TYPE_F16, seed);
    const KernelSet* set = &kernel_sets().front();
    const std::vector<float> expected = graph.compute(attention_node(graph.context(), set, in), 1);
    const std::int64_t reached = alone(graph, in, in.queries->ne[2] - 1).keys->ne[1];
    for (ggml_tensor* cache : {in.keys, in.values}) {
      std::memset(static_cast<std::byte*>(cache->data) + reached * cache->nb[1], 0xff,
                  (cache->ne[1] - reached) * cache->nb[1]);
    }
    CHECK(graph.compute(attention_node(graph.context(), set, in), 1) == expected);
  }
}

}  // namespace baton::testing
