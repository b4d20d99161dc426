#include <doctest/doctest.h>

#include <cmath>
#include <cstring>

#include "runtime/kernels/delta_rule.hpp"
#include "tests/kernels/test_graph.hpp"

namespace baton::testing {
namespace {

using Row = std::vector<double>;

struct Case {
  explicit Case(unsigned seed) : graph(seed) {
    rule = {.head_length = 16 * graph.between(1, 9), .key_heads = graph.between(1, 2)};
    rule.value_heads = rule.key_heads * graph.between(1, 2);
    rule.sharing = seed % 2 == 0 ? DeltaRule::Sharing::in_turn : DeltaRule::Sharing::in_groups;
    rule.decays_by_channel = seed % 3 == 0;
    rule.epsilon = 0.01F;
    rule.taps = {graph.random(GGML_TYPE_F32, lead + 1, rule.channels())};
    series = graph.random(GGML_TYPE_F32, rule.channels(), lead + tokens);
    decays = made(rule.decay_width(), [](float x) { return -std::abs(x) / 8; });
    rates = made(rule.value_heads, [](float x) { return 1 / (1 + std::exp(x)); });
    state = graph.random(GGML_TYPE_F32, rule.head_length, rule.head_length, rule.value_heads);
  }

  ggml_tensor* made(std::int64_t width, float (*change)(float)) {
    ggml_tensor* all = graph.random(GGML_TYPE_F32, width, tokens);
    for (float& x : std::span(ggml_get_data_f32(all), ggml_nelements(all))) x = change(x);
    return all;
  }

  // The outputs and then the state, computed `step` tokens at a time.
  std::vector<float> computed(const KernelSet* set, int threads, int step) const {
    ggml_context* context = graph.context();
    ggml_tensor* after = ggml_dup_tensor(context, state);
    std::vector<float> all;
    for (int first = 0; first < tokens; first += step) {
      const int count = std::min(step, tokens - first);
      ggml_cgraph* nodes = graph.new_graph();
      ggml_tensor* outputs = rule.advance(
          context, *nodes, set,
          {some_rows(context, series, first, lead), some_rows(context, series, first + lead, count),
           some_rows(context, decays, first, count), some_rows(context, rates, first, count)},
          first == 0 ? state : after, after);
      for (const float value : graph.compute(outputs, threads, nodes)) all.push_back(value);
    }
    std::copy_n(ggml_get_data_f32(after), ggml_nelements(after), std::back_inserter(all));
    return all;
  }

  Row convolved(std::int64_t head, int token, bool has_unit_length) const {
    Row row(rule.head_length);
    for (std::int64_t channel = head * rule.head_length; double& x : row) {
      for (int at = token; const double tap : row_of(*rule.taps.front(), channel, 0))
        x += tap * baton::row_of<float>(*series, at++)[channel];
      x /= 1 + std::exp(-x);
      ++channel;
    }
    const double size = has_unit_length ? std::sqrt(dot(row, row) + rule.epsilon) : 1;
    for (double& x : row) x /= size;
    return row;
  }

  void add_token(int token, std::int64_t head, std::span<Row> rows, Row& outputs) const {
    const std::int64_t shared = rule.sharing == DeltaRule::Sharing::in_turn
                                    ? head % rule.key_heads
                                    : head * rule.key_heads / rule.value_heads;
    const Row query = convolved(shared, token, true);
    const Row key = convolved(rule.key_heads + shared, token, true);
    const Row value = convolved(2 * rule.key_heads + head, token, false);
    Row decay = row_of(*decays, token, 0);
    for (double& x : decay) x = std::exp(x);
    const double rate = row_of(*rates, token, 0)[head];
    for (std::size_t i = 0; Row& row : rows) {
      for (std::size_t at = 0; at < row.size(); ++at)
        row[at] *= decay[rule.decays_by_channel ? head * row.size() + at : head];
      const double error = rate * (value[i++] - dot(row, key));
      for (std::size_t at = 0; at < row.size(); ++at) row[at] += error * key[at];
      outputs.push_back(dot(row, query) / std::sqrt(rule.head_length));
    }
  }

  Row exact() const {
    std::vector<Row> rows(ggml_nrows(state));
    for (std::int64_t i = 0; Row& row : rows) row = row_of(*state, i++, 0);
    Row all;
    for (int token = 0; token < tokens; ++token) {
      for (std::int64_t head = 0; head < rule.value_heads; ++head)
        add_token(token, head, std::span(rows).subspan(head * rule.head_length, rule.head_length),
                  all);
    }
    for (const Row& row : rows) all.insert(all.end(), row.begin(), row.end());
    return all;
  }

  TestGraph graph;
  int lead = graph.between(1, most_delta_taps - 1);
  int tokens = graph.between(1, 70);
  DeltaRule rule;
  ggml_tensor* series;
  ggml_tensor* decays;
  ggml_tensor* rates;
  ggml_tensor* state;
};

}  // namespace

TEST_CASE("the delta rule matches a reference in double precision, however the tokens are cut") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    const Case test(seed);
    check_every_set(test.exact(), [&](const KernelSet* set, int threads) {
      return test.computed(set, threads, threads == 1 ? test.tokens : 1 + static_cast<int>(seed));
    });
  }
}

}  // namespace baton::testing
