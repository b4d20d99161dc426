#include "runtime/text/jinja/limits.hpp"

#include "base/error.hpp"

namespace baton::jinja {
namespace {

struct Meter {
  bool running = false;
  std::uint64_t work_left = 0;
  std::int64_t held = 0;  // since it started
};

thread_local Meter meter;

}  // namespace

Allowance::Allowance(std::uint64_t work) {
  BATON_ASSERT(!meter.running);
  meter = {.running = true, .work_left = work};
}

Allowance::~Allowance() { meter = {}; }

void spend(std::size_t work) {
  if (!meter.running) return;
  if (work > meter.work_left) throw InputError("rendering takes too much work");
  meter.work_left -= work;
}

HeldMemory::~HeldMemory() { meter.held -= static_cast<std::int64_t>(bytes_); }

void HeldMemory::grow(std::size_t bytes) {
  spend(bytes);
  bytes_ += bytes;
  meter.held += static_cast<std::int64_t>(bytes);
  if (meter.running && std::cmp_greater(meter.held, max_memory)) {
    throw InputError("rendering takes more than {} of memory", format_bytes(max_memory));
  }
}

Descent::Descent(int& depth, int limit) : depth_(depth) {
  check_depth(depth_ + 1, limit);
  ++depth_;
}

void check_depth(int depth, int limit) {
  if (depth > limit) throw InputError("nesting goes deeper than {} levels", limit);
}

}  // namespace baton::jinja
