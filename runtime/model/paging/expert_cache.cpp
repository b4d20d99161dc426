#include "runtime/model/paging/expert_cache.hpp"

#include <algorithm>

#include "runtime/kernels/packed_matrix.hpp"

namespace baton {
namespace {

// More at once would gain no speed, and would evict experts that are used more.
constexpr std::size_t most_passing = 16;

// All counts are halved each time that the mean expert has gained this many uses.
constexpr double uses_between_fadings = 64;

Bytes matrix_bytes(const TensorInfo& tensor) { return tensor.bytes() / tensor.dim(2); }

Bytes matrix_offset(const TensorInfo& tensor, int expert) {
  return tensor.offset + expert * matrix_bytes(tensor);
}

}  // namespace

ExpertCache::~ExpertCache() {
  for (std::size_t i = 0; i < readers_.size(); ++i) reads_.push(std::nullopt);
}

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
  for (const std::filesystem::path& path : source_.index().files) files_.emplace_back(path);
  for (int i = 0; i < parallel_disk_reads; ++i) {
    readers_.emplace_back([this] {
      while (const std::optional<Read> job = reads_.pop()) read(*job);
    });
  }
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
    while (const auto loan = take()) give_back(*loan);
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
  for (; !missing_.empty() && passing_ < most_passing; ++passing_) {
    Slot* slot = free_a_slot(shelves_.at(asked_->starts.back()));
    if (slot == nullptr) return;  // until a loan comes back
    Expert& expert = *missing_.front();
    missing_.pop_front();
    slot->owner = &expert;
    expert.slot = slot;
    expert.reads_left = static_cast<int>(asked_->tensors.size());
    for (std::size_t i = 0; i < asked_->tensors.size(); ++i) reads_.push(Read{asked_, &expert, i});
  }
}

ExpertCache::Matrix ExpertCache::matrix_of(const Layer& layer, const Expert& expert,
                                           std::size_t tensor) {
  const Bytes lead = UncachedFile::lead_of(matrix_offset(*layer.tensors[tensor], expert.number));
  return {expert.slot->memory + layer.starts[tensor] + lead, layer.kernels[tensor]};
}

void ExpertCache::read(const Read& job) {
  const TensorInfo& tensor = *job.layer->tensors[job.tensor];
  Expert& expert = *job.expert;
  std::string failure;
  try {
    files_[tensor.file].read(matrix_offset(tensor, expert.number), matrix_bytes(tensor),
                             expert.slot->memory + job.layer->starts[job.tensor]);
    if (const auto [data, kernels] = matrix_of(*job.layer, expert, job.tensor); kernels != nullptr)
      pack_rows(*kernels, tensor.dim(0), {data, matrix_bytes(tensor)});
  } catch (const Error& error) {
    failure = error.what();
  }
  const std::scoped_lock lock(mutex_);
  counts_.bytes_read += matrix_bytes(tensor);
  if (!failure.empty()) expert.failure = failure;
  if (--expert.reads_left > 0) return;
  ready_.push_back(&expert);
  became_ready_.notify_one();
}

std::optional<ExpertCache::Loan> ExpertCache::take() {
  std::unique_lock lock(mutex_);
  if (untaken_ == 0) return std::nullopt;
  --untaken_;
  became_ready_.wait(lock, [&] { return !ready_.empty(); });
  Expert& expert = *ready_.front();
  ready_.pop_front();
  if (!expert.failure.empty()) {
    std::exchange(expert.slot, nullptr)->owner = nullptr;
    finish(expert);
    throw Error("{}", std::exchange(expert.failure, {}));
  }
  Loan loan{expert.number};
  for (std::size_t i = 0; i < asked_->tensors.size(); ++i)
    loan.matrices.push_back(matrix_of(*asked_, expert, i));
  return loan;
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
