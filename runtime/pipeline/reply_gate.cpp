#include "runtime/pipeline/reply_gate.hpp"

#include <algorithm>

namespace baton {
namespace {

constexpr Seconds noticeable{0.25};
constexpr double most_share_of_step = 0.25;

}  // namespace

void ReplyGate::pass(Generated generated, Seconds step_time) {
  const RequestId request = generated.request;
  const bool ends = generated.finish != Finish::no;
  if (generated.is_first && !ends && step_time > noticeable) {
    held_[request] = {.pushes = recovery_.await_standbys(),
                      .until = out_.in(std::min(noticeable, most_share_of_step * step_time))};
  }
  const auto held = held_.find(request);
  if (held == held_.end()) {
    out_.actions.emplace_back(std::move(generated));
    return;
  }
  held->second.tokens.push_back(std::move(generated));
  if (ends) open(request);
}

void ReplyGate::open(RequestId request) {
  auto held = held_.extract(request);
  for (const Ticket push : held.mapped().pushes) recovery_.assignments().stop_waiting(push);
  for (Generated& token : held.mapped().tokens) out_.actions.emplace_back(std::move(token));
}

void ReplyGate::advance() {
  const auto is_settled = [&](Ticket push) { return recovery_.assignments().is_settled(push); };
  for (auto next = held_.begin(); next != held_.end();) {
    auto& [request, held] = *next++;
    const bool has_ended = !scheduler_.is_running(request);  // cancelled, or failed
    if (has_ended) held.tokens.clear();
    if (has_ended || out_.now >= held.until || std::ranges::all_of(held.pushes, is_settled))
      open(request);
  }
}

}  // namespace baton
