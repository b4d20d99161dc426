#pragma once

#include <variant>

#include "base/error.hpp"
#include "planner/plan.hpp"

namespace baton {

class DoesNotFit : public Error {
 public:
  using Error::Error;
};

// For a caller to whom no fit is a failure: the result, or else DoesNotFit with the shortfall.
template <typename Result>
Result fitted(std::variant<Result, NoFit> outcome) {
  if (const auto* no_fit = std::get_if<NoFit>(&outcome)) throw DoesNotFit("{}", no_fit->message);
  return std::get<Result>(std::move(outcome));
}

}  // namespace baton
