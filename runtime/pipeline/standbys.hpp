#pragma once

#include "runtime/pipeline/handover.hpp"

namespace baton {

// Keeps a plan's standbys loaded and fed with their stages' caches. Nothing waits for any of it.
class Standbys {
 public:
  Standbys(const Outbox& out, Assignments& assignments) : out_(out), assignments_(assignments) {}

  // Loads those that hold nothing yet, and likewise a prefill pool, while the plan itself is being
  // loaded.
  void load_idle(const Plan& plan, const Availability& available);

  // Gives the blocks and links that they now have.
  std::set<Ticket> tend(const Plan& plan, const Chain& chain, const Availability& available);

  // Its next feed waits a moment, and until it has loaded.
  void note_lost_feed(Ticket block);

  // Then tend() has work to come, though nothing else changes.
  bool has_feeds_to_mend() const { return !lost_feeds_.empty(); }

 private:
  const Outbox& out_;
  Assignments& assignments_;
  std::map<Ticket, Instant> lost_feeds_;  // by block: when to try again
};

}  // namespace baton
