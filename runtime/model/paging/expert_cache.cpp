#include "runtime/model/paging/expert_cache.hpp"

#include <algorithm>

#include "runtime/kernels/packed_matrix.hpp"

namespace baton {
namespace {

// More at once would gain no speed, and would evict experts that are used more.
constexpr std::size_t most_passing = 16;
constexpr int most_matrices = 3;  // of an expert

// All counts are halved each time that the mean expert has gained this many uses.
constexpr double uses_between_fadings = 64;

Bytes matrix_bytes(const TensorInfo& tensor) { return tensor.bytes() / tensor.dim(2); }

Bytes matrix_offset(const TensorInfo& tensor, int expert) {
  return tensor.offset + expert * matrix_bytes(tensor);
}

}  // namespace

void ExpertCache::add_layer(int layer, std::vector<const TensorInfo*> tensors,
                            const KernelSet* kernels) {
  Layer made{std::move(tensors), {0}};
  for (const TensorInfo* tensor : made.tensors) {
    made.starts.push_back(made.starts.back() + UncachedFile::room_for(matrix_bytes(*tensor)));
    made.kernels.push_back(
        kernels_for(kernels, static_cast<ggml_type>(tensor->type.id), tensor->dim(0)));
  }
  for (int expert = 0; expert < made.tensors.front()->dim(2); ++expert)
    made.experts.push_back({expert});
  shelves_[made.starts.back()].wanted_bytes += made.starts.back() * made.experts.size();
  layers_.emplace(layer, std::move(made));
}

void ExpertCache::load(Bytes budget, const std::stop_token& stop, const Progress& progress) {
  TensorDemand all{.pager = lifetime_, .stop = stop, .progress = progress};
  for (const auto& [number, layer] : layers_) all.tensors.append_range(layer.tensors);
  source_.require(all);
  for (const InputFile& file : source_.files()) files_.emplace_back(file.reopened());
  queue_.emplace(most_passing * most_matrices);
  Bytes wanted = 0;
  for (const auto& [slot_bytes, shelf] : shelves_) wanted += shelf.wanted_bytes;
  const double share = std::min(1.0, static_cast<double>(budget) / static_cast<double>(wanted));
  Bytes total = 0;
  for (auto& [slot_bytes, shelf] : shelves_) {
    const auto slots =
        std::max<Bytes>(1, static_cast<Bytes>(share * shelf.wanted_bytes) / slot_bytes);
    shelf.memory = aligned_memory(slots * slot_bytes);
    for (Bytes i = 0; i < slots; ++i) shelf.slots.push_back({&shelf.memory[i * slot_bytes]});
    total += slots * slot_bytes;
  }
  for (Bytes done = 0; const auto& [number, layer] : layers_) {
    if (stop.stop_requested()) throw Error("loading was cancelled");
    std::vector<Demand> first(static_cast<std::size_t>(share * layer.experts.size()));
    for (int expert = 0; Demand& demand : first) demand.expert = expert++;
    request(number, first);
    while (const auto loan = take()) {
      pack(asked_->experts[loan->expert]);
      give_back(*loan);
    }
    done += first.size() * layer.starts.back();
    if (progress) progress("loading experts", done, total);
  }
  if (progress) progress("loading experts", total, total);
  counts_ = {};
}

void ExpertCache::count_uses(Expert& expert, int tokens) {
  expert.uses += static_cast<float>(tokens);
  uses_until_fading_ -= tokens;
  if (uses_until_fading_ >= 0) return;
  for (auto& [number, layer] : layers_) {
    for (Expert& each : layer.experts) each.uses /= 2;
    uses_until_fading_ += uses_between_fadings * static_cast<double>(layer.experts.size());
  }
}

void ExpertCache::request(int layer, std::span<const Demand> demands) {
  const std::scoped_lock lock(mutex_);
  BATON_ASSERT(untaken_ == 0 && passing_ == 0);
  asked_ = &layers_.at(layer);
  for (const auto& [number, tokens] : demands) {
    Expert& expert = asked_->experts.at(number);
    count_uses(expert, tokens);
    expert.is_wanted = true;
    expert.was_missing = expert.slot == nullptr;
    ++(expert.was_missing ? counts_.misses : counts_.hits);
    (expert.was_missing ? missing_ : ready_).push_back(&expert);
  }
  untaken_ = demands.size();
  start_reads();
}

// A model's layers are used in a cycle, so the least recently used expert is the wrong one to
// evict.
ExpertCache::Slot* ExpertCache::free_a_slot(Shelf& shelf) {
  if (shelf.filled < shelf.slots.size()) return &shelf.slots[shelf.filled++];
  Slot* least_used = nullptr;
  for (Slot& slot : shelf.slots) {
    if (slot.owner == nullptr) return &slot;
    if (!slot.owner->is_wanted && (!least_used || slot.owner->uses < least_used->owner->uses))
      least_used = &slot;
  }
  if (least_used != nullptr) least_used->owner->slot = nullptr;
  return least_used;
}

void ExpertCache::start_reads() {
  std::vector<ReadQueue::Read*> reads;
  for (; !missing_.empty() && passing_ < most_passing; ++passing_) {
    Slot* slot = free_a_slot(shelves_.at(asked_->starts.back()));
    if (slot == nullptr) break;  // until a loan comes back
    Expert& expert = *missing_.front();
    missing_.pop_front();
    slot->owner = &expert;
    expert.slot = slot;
    expert.is_packed = false;
    for (std::size_t i = 0; const TensorInfo* tensor : asked_->tensors) {
      expert.reads.push_back({&files_[tensor->file], matrix_offset(*tensor, expert.number),
                              matrix_bytes(*tensor), slot->memory + asked_->starts[i++], &expert});
    }
    expert.reads_left = static_cast<int>(expert.reads.size());
    for (ReadQueue::Read& read : expert.reads) reads.push_back(&read);
  }
  if (reads.empty()) return;
  reads_under_way_ += reads.size();
  note_ended(queue_->start(reads));
}

void ExpertCache::note_ended(const std::vector<ReadQueue::Read*>& reads) {
  reads_under_way_ -= reads.size();
  for (const ReadQueue::Read* read : reads) {
    counts_.bytes_read += read->size;
    auto* expert = static_cast<Expert*>(read->owner);
    if (--expert->reads_left == 0) ready_.push_back(expert);
  }
  changed_.notify_all();
}

void ExpertCache::await_ready(std::unique_lock<std::mutex>& lock) {
  while (ready_.empty()) {
    if (reads_under_way_ == 0 || std::exchange(is_queue_watched_, true)) {
      changed_.wait(lock);
      continue;
    }
    lock.unlock();
    const std::vector<ReadQueue::Read*> ended = queue_->wait();
    lock.lock();
    is_queue_watched_ = false;
    note_ended(ended);
  }
}

ExpertCache::Loan ExpertCache::loan_of(const Expert& expert) const {
  Loan loan{expert.number};
  for (std::size_t i = 0; i < asked_->tensors.size(); ++i) {
    const Bytes lead = UncachedFile::lead_of(matrix_offset(*asked_->tensors[i], expert.number));
    loan.matrices.push_back({expert.slot->memory + asked_->starts[i] + lead,
                             expert.is_packed ? asked_->kernels[i] : nullptr});
  }
  return loan;
}

// For the holder of its loan.
void ExpertCache::pack(Expert& expert) {
  if (std::exchange(expert.is_packed, true)) return;
  for (std::size_t i = 0; const auto& [data, kernels] : loan_of(expert).matrices) {
    const TensorInfo& tensor = *asked_->tensors[i++];
    if (kernels != nullptr) pack_rows(*kernels, tensor.dim(0), {data, matrix_bytes(tensor)});
  }
}

std::optional<ExpertCache::Loan> ExpertCache::take() {
  std::unique_lock lock(mutex_);
  if (untaken_ == 0) return std::nullopt;
  --untaken_;
  await_ready(lock);
  Expert& expert = *ready_.front();
  ready_.pop_front();
  for (const ReadQueue::Read& read : std::exchange(expert.reads, {})) {
    if (read.failure.empty()) continue;
    std::exchange(expert.slot, nullptr)->owner = nullptr;
    finish(expert);
    throw Error("{}", read.failure);
  }
  lock.unlock();
  // Not after a miss: the disk would wait for that, and the expert may not be used again.
  if (!expert.was_missing) pack(expert);
  return loan_of(expert);
}

void ExpertCache::finish(Expert& expert) {
  expert.is_wanted = false;
  passing_ -= expert.was_missing ? 1 : 0;
  start_reads();
}

void ExpertCache::give_back(const Loan& loan) {
  const std::scoped_lock lock(mutex_);
  finish(asked_->experts[loan.expert]);
}

PagingCounts ExpertCache::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace baton
