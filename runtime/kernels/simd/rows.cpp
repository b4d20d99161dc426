// Norms and weighted sums of F32 rows.

#include <cmath>
#include <numeric>

#include "runtime/kernels/simd/parts.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {
namespace {

double sum_of_squares(std::span<const float> row) {
  constexpr hn::ScalableTag<double> doubles;
  constexpr hn::Rebind<float, decltype(doubles)> as_many_floats;
  constexpr int each = lanes / 2;
  constexpr int parts = 16;  // as many on every target
  hn::Vec<decltype(doubles)> sums[parts / each];
  BATON_UNROLLED for (auto& sum : sums) sum = hn::Zero(doubles);
  for (; row.size() >= parts; row = row.subspan(parts)) {
    BATON_UNROLLED for (int i = 0; i < parts / each; ++i) {
      const auto values = hn::PromoteTo(doubles, hn::LoadU(as_many_floats, &row[i * each]));
      sums[i] = hn::MulAdd(values, values, sums[i]);
    }
  }
  std::array<double, parts> partial;
  BATON_UNROLLED for (int i = 0; i < parts / each; ++i)
      hn::StoreU(sums[i], doubles, &partial[i * each]);
  double total = std::accumulate(partial.begin(), partial.end(), 0.0);
  for (const double value : row) total += value * value;
  return total;
}

// Stores compute(at, count) for each vector of a row. The last may have fewer values than lanes.
template <typename Compute>
HWY_INLINE void fill_row(float* row, std::int64_t length, const Compute& compute) {
  std::int64_t at = 0;
  for (; at + lanes <= length; at += lanes) hn::StoreU(compute(at, lanes), floats, row + at);
  if (at < length) hn::StoreN(compute(at, length - at), floats, row + at, length - at);
}

HWY_INLINE Floats load_part(const float* values, std::size_t count) {
  return count == lanes ? hn::LoadU(floats, values) : hn::LoadN(floats, values, count);
}

}  // namespace

void add_rows(std::span<const WeightedRow> rows, std::int64_t length, float* sums) {
  fill_row(sums, length, [rows](std::int64_t at, std::size_t count) HWY_ATTR {
    Floats sum = hn::Zero(floats);
    for (const auto& [values, weight] : rows)
      sum = hn::MulAdd(load_part(values + at, count), hn::Set(floats, weight), sum);
    return sum;
  });
}

void normalise(std::span<const float> row, float epsilon, const float* gains, float* result) {
  const double mean = sum_of_squares(row) / static_cast<double>(row.size());
  const auto scale = static_cast<float>(1 / std::sqrt(mean + epsilon));
  fill_row(result, std::ssize(row), [=](std::int64_t at, std::size_t count) HWY_ATTR {
    const Floats scaled = hn::Mul(load_part(&row[at], count), hn::Set(floats, scale));
    return gains != nullptr ? hn::Mul(scaled, load_part(gains + at, count)) : scaled;
  });
}

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
