#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "runtime/kernels/packed_matrix.hpp"
#include "runtime/kernels/product_node.hpp"
#include "tests/kernels/test_graph.hpp"

namespace baton::testing {
namespace {

const bool untuned = kernel_sets().empty();

void for_each_type(const std::function<void(ggml_type)>& check) {
  const std::span sets = kernel_sets();
  for (const MatrixKernels& kernels : sets.front().matrices) {
    const std::string name = ggml_type_name(kernels.type);
    CAPTURE(name);
    check(kernels.type);
  }
}

ggml_tensor* random_matrices(TestGraph& graph, ggml_type type, int planes = 1) {
  const auto block = static_cast<int>(std::max<std::int64_t>(2, ggml_blck_size(type)));
  return graph.random(type, block * graph.between(1, 800 / block), graph.between(1, 100), planes);
}

// For one matrix.
std::vector<double> exact_product(const ggml_tensor& matrix, const ggml_tensor& x) {
  std::vector<double> product(matrix.ne[1] * x.ne[1]);
  for (std::int64_t row = 0; row < matrix.ne[1]; ++row) {
    const std::vector<double> weights = row_of(matrix, row, 0);
    for (std::int64_t token = 0; token < x.ne[1]; ++token)
      product[token * matrix.ne[1] + row] = dot(weights, row_of(x, token, 0));
  }
  return product;
}

// One row of `x` times one of the matrices, by itself.
std::vector<float> alone(TestGraph& graph, ggml_tensor* matrices, std::int64_t which,
                         ggml_tensor* x, std::int64_t row, std::int64_t plane) {
  ggml_context* context = graph.context();
  ggml_tensor* matrix = ggml_view_2d(context, matrices, matrices->ne[0], matrices->ne[1],
                                     matrices->nb[1], which * matrices->nb[2]);
  ggml_tensor* input = ggml_view_1d(context, x, x->ne[0], row * x->nb[1] + plane * x->nb[2]);
  return graph.compute(product_node(context, &kernel_sets().back(), matrix, input), 1);
}

void append(std::vector<float>& all, const std::vector<float>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

}  // namespace

TEST_CASE("a product is as near the exact one as ggml's, within a tenth" * doctest::skip(untuned)) {
  for_each_type([](ggml_type type) {
    double theirs = 0;
    double size = 0;
    std::vector<double> ours(kernel_sets().size());
    for (unsigned seed = 0; seed < 8; ++seed) {
      TestGraph graph(seed);
      ggml_tensor* matrix = random_matrices(graph, type);
      ggml_tensor* x = graph.random(GGML_TYPE_F32, matrix->ne[0], graph.between(1, 24));
      const std::vector<double> exact = exact_product(*matrix, *x);
      const auto error_of = [&](const KernelSet* set, ggml_tensor* weights) {
        return squared_error(graph.compute(product_node(graph.context(), set, weights, x), 1),
                             exact);
      };
      size += dot(exact, exact);
      theirs += error_of(nullptr, matrix);
      for (std::size_t i = 0; const KernelSet& set : kernel_sets())
        ours[i++] += error_of(&set, graph.packed_copy(*matrix, set));
    }
    const double allowed = allowed_error(std::sqrt(theirs / size));
    for (const double error : ours) CHECK(std::sqrt(error / size) <= allowed);
  });
}

TEST_CASE("a token's product has the same bits in any batch, on any threads and instruction set" *
          doctest::skip(untuned)) {
  for_each_type([](ggml_type type) {
    TestGraph graph(type);
    ggml_tensor* matrix = random_matrices(graph, type);
    ggml_tensor* x = graph.random(GGML_TYPE_F32, matrix->ne[0], 150);
    std::vector<float> expected;
    for (int token = 0; token < x->ne[1]; ++token)
      append(expected, alone(graph, matrix, 0, x, token, 0));
    for (const KernelSet& set : kernel_sets()) {
      ggml_tensor* packed = graph.packed_copy(*matrix, set);
      for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 23, 150}) {
        CAPTURE(tokens);
        ggml_tensor* some = ggml_view_2d(graph.context(), x, x->ne[0], tokens, x->nb[1], 0);
        const std::vector<float> actual = graph.compute(
            product_node(graph.context(), &set, packed, some), tokens > 12 ? tokens % 3 + 2 : 1);
        CHECK(std::equal(actual.begin(), actual.end(), expected.begin()));
      }
    }
  });
}

TEST_CASE("each token meets its chosen experts, and each head its own matrix" *
          doctest::skip(untuned)) {
  for_each_type([](ggml_type type) {
    constexpr int experts = 4;
    constexpr int used = 2;
    TestGraph graph(type + 100);
    const int tokens = graph.between(1, 20);
    ggml_tensor* matrices = random_matrices(graph, type, experts);
    ggml_tensor* choices = ggml_new_tensor_2d(graph.context(), GGML_TYPE_I32, used, tokens);
    const std::span chosen(static_cast<std::int32_t*>(choices->data), used * tokens);
    std::ranges::generate(chosen, [&] { return graph.between(0, experts - 1); });
    const KernelSet& set = kernel_sets().front();
    ggml_tensor* packed = graph.packed_copy(*matrices, set);
    for (const int inputs : {1, used}) {
      ggml_tensor* x = graph.random(GGML_TYPE_F32, matrices->ne[0], inputs, tokens);
      std::vector<float> expected;
      for (int i = 0; i < std::ssize(chosen); ++i)
        append(expected, alone(graph, matrices, chosen[i], x, i % inputs, i / used));
      CHECK(graph.compute(product_node(graph.context(), &set, packed, x, choices), 2) == expected);
    }
    ggml_tensor* x = ggml_permute(
        graph.context(), graph.random(GGML_TYPE_F32, matrices->ne[0], experts, tokens), 0, 2, 1, 3);
    std::vector<float> expected;
    for (int i = 0; i < experts * tokens; ++i)
      append(expected, alone(graph, matrices, i / tokens, x, i % tokens, i / tokens));
    CHECK(graph.compute(product_node(graph.context(), &set, packed, x), 2) == expected);
  });
}

TEST_CASE("the extremes of weights and inputs overflow nothing" * doctest::skip(untuned)) {
  for_each_type([](ggml_type type) {
    TestGraph graph(1);
    std::vector<float> weights(512 * panel_rows, 1);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (i % 16 == 0)
        weights[i] = -1.1F;  // takes the lowest quant, and leaves the rest the highest
      if (i / 512 % 2 == 0) weights[i] = -weights[i];
    }
    ggml_tensor* matrix = ggml_new_tensor_2d(graph.context(), type, 512, panel_rows);
    ggml_quantize_chunk(type, weights.data(), matrix->data, 0, panel_rows, 512, nullptr);
    for (const float value : {1e20F, -1.0F, 0.0F}) {
      ggml_tensor* x = ggml_new_tensor_1d(graph.context(), GGML_TYPE_F32, 512);
      std::fill_n(ggml_get_data_f32(x), 512, value);
      const std::vector<double> exact = exact_product(*matrix, *x);
      for (const KernelSet& set : kernel_sets()) {
        const auto actual = graph.compute(product_node(graph.context(), &set, matrix, x), 1);
        CHECK(squared_error(actual, exact) <= 1e-10 * dot(exact, exact));
      }
    }
  });
}

TEST_CASE("a packed table gives back its rows" * doctest::skip(untuned)) {
  for_each_type([](ggml_type type) {
    TestGraph graph(type);
    ggml_tensor* table = graph.random(type, ggml_blck_size(type) == 256 ? 512 : 352, 75);
    ggml_tensor* numbers = ggml_new_tensor_1d(graph.context(), GGML_TYPE_I32, table->ne[1]);
    const std::span all(static_cast<std::int32_t*>(numbers->data), table->ne[1]);
    std::iota(all.rbegin(), all.rend(), 0);
    const std::vector<float> expected =
        graph.compute(rows_node(graph.context(), table, numbers), 1);
    for (const KernelSet& set : kernel_sets()) {
      ggml_tensor* packed = graph.packed_copy(*table, set);
      CHECK(std::memcmp(packed->data, table->data, ggml_nbytes(table)) != 0);
      CHECK(graph.compute(rows_node(graph.context(), packed, numbers), 2) == expected);
    }
  });
}

}  // namespace baton::testing
