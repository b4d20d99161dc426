#include "transport/reduce.hpp"

#include <algorithm>
#include <functional>
#include <type_traits>

namespace baton {
namespace {

template <typename T>
void combine(const std::byte* left, const std::byte* right, std::span<std::byte> result,
             auto operation) {
  const auto* first = reinterpret_cast<const T*>(left);
  const auto* last = reinterpret_cast<const T*>(left + result.size());
  std::transform(first, last, reinterpret_cast<const T*>(right),
                 reinterpret_cast<T*>(result.data()), operation);
}

// `Wrapping` has the bits of T, and an overflow that is defined.
template <typename T, typename Wrapping = T>
void reduce_as(Reduction how, const std::byte* left, const std::byte* right,
               std::span<std::byte> result) {
  switch (how) {
    case Reduction::sum:
      return combine<Wrapping>(left, right, result, std::plus());
    case Reduction::product:
      return combine<Wrapping>(left, right, result, std::multiplies());
    case Reduction::max:
      return combine<T>(left, right, result, [](T a, T b) { return std::max(a, b); });
    case Reduction::min:
      return combine<T>(left, right, result, [](T a, T b) { return std::min(a, b); });
  }
}

}  // namespace

void reduce(Scalar type, Reduction how, std::span<const std::byte> left,
            std::span<const std::byte> right, std::span<std::byte> result) {
  switch (type) {
    case Scalar::f32:
      return reduce_as<float>(how, left.data(), right.data(), result);
    case Scalar::f64:
      return reduce_as<double>(how, left.data(), right.data(), result);
    case Scalar::i32:
      return reduce_as<std::int32_t, std::uint32_t>(how, left.data(), right.data(), result);
    case Scalar::i64:
      return reduce_as<std::int64_t, std::uint64_t>(how, left.data(), right.data(), result);
  }
}

}  // namespace baton
