#include "base/error.hpp"

#include <cstdio>
#include <cstdlib>

namespace baton {

void invariant_failed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: bug in baton: expected {}\n", file, line, condition);
  std::abort();
}

}  // namespace baton
