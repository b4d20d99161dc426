#include "runtime/pipeline/stage_meter.hpp"

#include <algorithm>
#include <cmath>

#include "probe/host.hpp"

namespace baton {
namespace {

constexpr double memory_seconds = 10;

double fading(Seconds age) { return std::exp(-age.count() / memory_seconds); }

// What a stretch of time that ends now weighs, once faded.
double weight(Seconds stretch) { return memory_seconds * (1 - fading(stretch)); }

}  // namespace

void StageMeter::start(const Load& load) {
  const std::scoped_lock lock(mutex_);
  status_ = {.world_size = static_cast<int>(load.members.size()),
             .rank = load.rank,
             .layers = load.block.layers,
             .planned_bytes = load.planned_bytes,
             .predicted_step_seconds = load.predicted_step_seconds};
  started_ = last_step_ = Clock::now();
  busy_seconds_ = 0;
}

void StageMeter::stop() {
  const std::scoped_lock lock(mutex_);
  status_ = {};
}

double StageMeter::recent_busy_seconds(Instant now) const {
  return busy_seconds_ * fading(now - last_step_);
}

void StageMeter::note_step(Seconds spent, bool is_decode) {
  const std::scoped_lock lock(mutex_);
  const Instant now = Clock::now();
  busy_seconds_ = recent_busy_seconds(now) + weight(spent);
  last_step_ = now;
  ++status_.steps;
  // The first step is slowed by touching its memory.
  double& mean = status_.measured_step_seconds;
  if (is_decode && status_.steps > 1) mean += (spent.count() - mean) / (mean == 0 ? 1 : 32);
}

StageStatus StageMeter::status() const {
  const Bytes resident = resident_bytes();
  const std::scoped_lock lock(mutex_);
  StageStatus status = status_;
  status.resident_bytes = resident;
  const Instant now = Clock::now();
  if (status.steps > 0)
    status.load = std::min(1.0, recent_busy_seconds(now) / weight(now - started_));
  return status;
}

}  // namespace baton
