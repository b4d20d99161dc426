#include "runtime/pipeline/roster.hpp"

#include <algorithm>

namespace baton {
namespace {

constexpr Seconds first_probation{10};
constexpr int most_doublings = 6;
constexpr std::chrono::hours memory{1};

bool is_past_probation(const Roster::Record& record, Instant since, Instant now) {
  return now - since >= record.probation();
}

}  // namespace

void Roster::Record::add_loss(Instant now) {
  losses = now - last_loss < memory ? losses + 1 : 1;
  last_loss = now;
}

Seconds Roster::Record::probation() const {
  return first_probation * (1 << std::clamp(losses - 1, 0, most_doublings));
}

Roster::Roster(const Cluster& cluster) : members_(cluster.nodes.size()) {
  for (std::size_t node = 0; node < size(); ++node)
    members_[node].retired = cluster.nodes[node].retired;
}

void Roster::note_link_loss(std::size_t a, std::size_t b, bool cut, std::string trouble,
                            Instant now) {
  Pair& pair = pairs_[std::minmax(a, b)];
  pair.record.add_loss(now);
  if (cut) pair.cut = std::move(trouble);
}

bool Roster::mend_links() {
  bool any = false;
  for (auto& [nodes, pair] : pairs_) any |= !std::exchange(pair.cut, {}).empty();
  return any;
}

void Roster::mend_links_past_probation(Instant now) {
  for (auto& [nodes, pair] : pairs_) {
    if (is_past_probation(pair.record, pair.record.last_loss, now)) pair.cut.clear();
  }
}

Availability Roster::availability(Standing standing, Instant now) const {
  Availability available;
  for (const Member& member : members_) {
    const bool stays = !member.leaving && !member.retired;
    const bool proven = !member.latecomer || is_past_probation(member.record, member.arrived, now);
    available.usable.push_back(member.present && (stays || standing == Standing::departing) &&
                               (proven || standing != Standing::trusted));
  }
  for (const auto& [nodes, pair] : pairs_) {
    const bool doubted = !is_past_probation(pair.record, pair.record.last_loss, now);
    if (!pair.cut.empty() || (doubted && standing <= Standing::sound)) available.cut.insert(nodes);
  }
  return available;
}

std::string Roster::troubles() const {
  std::multimap<Instant, std::string_view, std::greater<>> by_time;
  for (const Member& member : members_) {
    if (!member.trouble.empty() && !member.retired)
      by_time.emplace(member.record.last_loss, member.trouble);
  }
  for (const auto& [nodes, pair] : pairs_) {
    if (!pair.cut.empty()) by_time.emplace(pair.record.last_loss, pair.cut);
  }
  std::string text;
  for (const auto& [when, trouble] : by_time) text.append(text.empty() ? "" : "; ").append(trouble);
  return text;
}

}  // namespace baton
