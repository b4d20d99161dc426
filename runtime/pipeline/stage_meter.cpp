#include "runtime/pipeline/stage_meter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "probe/host.hpp"

namespace baton {
namespace {

constexpr double memory_seconds = 10;

double fading(Seconds age) { return std::exp(-age.count() / memory_seconds); }

// What a stretch of time that ends now weighs, once faded.
double weight(Seconds stretch) { return memory_seconds * (1 - fading(stretch)); }

}  // namespace

void StageMeter::show(StageStatus::State state, const Load& block, const Activate& route,
                      std::int64_t cached_tokens) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(block_, block.ticket) != block.ticket || status_.state != state) {
    status_ = {.state = state,
               .layers = block.block.layers,
               .planned_bytes = block.planned_bytes,
               .planned_gpu_bytes = block.planned_gpu_bytes,
               .predicted_step_seconds = block.predicted_step_seconds};
    started_ = last_step_ = Clock::now();
    busy_seconds_ = 0;
  }
  status_.world_size = route.world_size;
  status_.rank = route.rank;
  status_.cached_tokens = cached_tokens;
}

void StageMeter::show_idle() {
  const std::scoped_lock lock(mutex_);
  status_ = {};
}

void StageMeter::begin_work() {
  const std::scoped_lock lock(mutex_);
  work_began_ = Clock::now();
}

void StageMeter::end_work() {
  const std::scoped_lock lock(mutex_);
  work_began_.reset();
}

void StageMeter::note_paging(const PagingCounts& counts) {
  const std::scoped_lock lock(mutex_);
  status_.paging = counts;
}

void StageMeter::note_loading(std::string_view what, Bytes done, Bytes total) {
  const std::scoped_lock lock(mutex_);
  progress_.loading = what;
  progress_.loaded_bytes = done;
  progress_.bytes_to_load = total;
}

std::optional<Heartbeat> StageMeter::heartbeat() const {
  const std::scoped_lock lock(mutex_);
  if (!work_began_ && progress_.loaded_bytes == progress_.bytes_to_load) return std::nullopt;
  Heartbeat heartbeat = progress_;
  if (work_began_) heartbeat.work_seconds = Seconds(Clock::now() - *work_began_).count();
  return heartbeat;
}

double StageMeter::recent_busy_seconds(Instant now) const {
  return busy_seconds_ * fading(now - last_step_);
}

StageMeter::Timer::Timer(StageMeter& meter, const Step& step)
    : meter_(meter),
      is_decode_(!step.skipped && step.batch.tokens.size() == step.batch.runs.size()) {
  const std::scoped_lock lock(meter_.mutex_);
  meter_.progress_.step_tokens = static_cast<int>(step.batch.tokens.size());
  meter_.progress_.step_reach = 0;
  for (const Run& run : step.batch.runs)
    meter_.progress_.step_reach = std::max(meter_.progress_.step_reach, run.position);
}

StageMeter::Timer::~Timer() {
  const std::scoped_lock lock(meter_.mutex_);
  const Instant now = Clock::now();
  const Seconds spent = now - began_;
  meter_.progress_.step_tokens = 0;
  meter_.busy_seconds_ = meter_.recent_busy_seconds(now) + weight(spent);
  meter_.last_step_ = now;
  // The first step is slowed by touching its memory.
  double& mean = meter_.status_.measured_step_seconds;
  if (++meter_.status_.steps > 1 && is_decode_)
    mean += (spent.count() - mean) / (mean == 0 ? 1 : 32);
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
