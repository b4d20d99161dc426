#include "runtime/pipeline/stage_runner.hpp"

namespace baton {
namespace {

constexpr Bytes piece_bytes = megabyte;
constexpr Bytes posted_piece_bytes = 16 * megabyte;

std::vector<UnitRange> units_held(const BlockRunner& block, const BlockSpec& spec) {
  std::vector<UnitRange> units;
  for (int layer = spec.layers.begin; layer < spec.layers.end; ++layer)
    units.push_back(spec.share.of(block.cache_units(layer)));
  return units;
}

}  // namespace

StageRunner::StageRunner(std::unique_ptr<BlockRunner> block, const Load& load)
    : block_(std::move(block)),
      spec_(load.block),
      precision_(load.precision),
      ledger_(spec_.layers.begin, units_held(*block_, spec_), spec_.workload.streams) {}

void StageRunner::copy_prefixes(const Step& step) {
  for (const PrefixCopy& copy : step.copies) {
    const auto is_slot = [&](int slot) { return slot >= 0 && slot < spec_.workload.streams; };
    if (!is_slot(copy.from) || !is_slot(copy.to) || copy.from == copy.to || copy.count < 0 ||
        copy.count > std::ssize(ledger_.tokens(copy.from))) {
      throw Error("cannot copy {} tokens from stream {} to {}", copy.count, copy.from, copy.to);
    }
    block_->copy_prefix(copy);
    ledger_.note_run(copy.to, 0, ledger_.tokens(copy.from).first(copy.count));
  }
}

StepResult StageRunner::choose(const Step& step, std::span<const float> values,
                               const Emit& emit) const {
  StepResult result{.id = step.id};
  const std::size_t vocabulary = values.empty() ? 0 : values.size() / step.batch.outputs();
  for (std::size_t r = 0; r < step.batch.runs.size(); ++r) {
    const Run& run = step.batch.runs[r];
    const auto& [sampling, prompt_length] = step.draws[r];
    const std::span<const Token> history = ledger_.tokens(run.slot);
    for (int end = run.position + run.count - run.outputs + 1; end <= run.position + run.count;
         ++end) {
      const auto logits = values.subspan(result.choices.size() * vocabulary, vocabulary);
      if (step.return_logits) emit(LogitsRow{{logits.begin(), logits.end()}});
      if (end > std::ssize(history)) {  // it follows a skipped step, so nobody wants it
        result.choices.push_back({no_choice});
        continue;
      }
      const Token token = sample_after(history.first(end), prompt_length, logits, sampling);
      result.choices.push_back({token, sampling.logprobs >= 0
                                           ? logprobs_of(logits, token, sampling.logprobs)
                                           : Logprobs{}});
    }
  }
  return result;
}

// Earlier stages may have run a step that this one has not, so what that would have replaced is
// void here too.
void StageRunner::note_runs(const Batch& batch, bool have_run) {
  std::span<const Token> tokens = batch.tokens;
  for (const Run& run : batch.runs) {
    ledger_.note_run(run.slot, run.position, tokens.first(have_run ? run.count : 0));
    tokens = tokens.subspan(run.count);
  }
}

std::span<const float> StageRunner::forward(const Step& step, const Partners& partners) try {
  if (!spec_.share.is_whole()) block_->set_partners(partners);
  return block_->forward(step.batch, step.hidden);
} catch (const LinkError&) {
  note_runs(step.batch, false);
  throw;
}

void StageRunner::run(Step step, const Emit& emit, const Partners& partners) {
  check_batch(step.batch, spec_.workload);
  if (!step.skipped) copy_prefixes(step);
  note_runs(step.batch, !step.skipped);
  const Instant start = Clock::now();
  const std::span<const float> values =
      step.skipped ? std::span<const float>() : forward(step, partners);
  if (!spec_.share.leads()) return;
  if (step.skipped) {
    step.hidden.clear();
    samples(spec_.role) ? emit(StepResult{.id = step.id, .stage_seconds = step.stage_seconds})
                        : emit(std::move(step));
    return;
  }

  const std::size_t rows = samples(spec_.role) ? step.batch.outputs() : step.batch.tokens.size();
  if (rows > 0 && (values.empty() || values.size() % rows != 0)) {
    throw Error("the block gave {} values for {} rows", values.size(), rows);
  }
  StepResult result =
      samples(spec_.role) ? choose(step, rows > 0 ? values : values.first(0), emit) : StepResult{};
  const Seconds spent = Clock::now() - start;
  step.stage_seconds.push_back(static_cast<float>(spent.count()));
  if (samples(spec_.role)) {
    result.stage_seconds = std::move(step.stage_seconds);
    emit(std::move(result));
  } else {
    step.hidden = std::vector(values.begin(), values.end());  // `values` may be the old one
    step.precision = precision_;
    emit(std::move(step));
  }
}

LayerCache StageRunner::save_layer(const CacheSpan& span, bool in_place) {
  const std::int64_t units = block_->cache_units(span.layer);
  LayerCache cache{.units = units, .held = spec_.share.of(units)};
  if (in_place) cache.regions = block_->cache_in_place(span);
  for (const std::span<std::byte> region : cache.regions) cache.posted_bytes += region.size();
  if (cache.regions.empty()) cache.bytes = block_->save_cache(span);
  return cache;
}

std::optional<CachePiece> StageRunner::save(int slot, LayerRange layers, const CacheCursor& at,
                                            bool in_place) {
  const Bytes size = in_place ? posted_piece_bytes : piece_bytes;
  const std::optional<Bytes> token_bytes = block_->cache_bytes_per_token();
  if (!token_bytes || slot >= spec_.workload.streams || layers.overlap(spec_.layers) != layers)
    return std::nullopt;
  const std::span<const Token> held = ledger_.tokens(slot);
  if (at.begin >= std::ssize(held)) return std::nullopt;
  const std::size_t most = at.layers_read > 0
                               ? at.end - at.begin
                               : std::max<Bytes>(1, size / (*token_bytes + sizeof(Token)));
  const auto tokens = held.subspan(at.begin, std::min(most, held.size() - at.begin));
  const int first_layer = at.unread(layers).begin;
  CachePiece piece{no_ticket, slot, first_layer, at.begin, {tokens.begin(), tokens.end()}};
  Bytes bytes = 0;
  for (int layer = first_layer; layer < layers.end && bytes < 2 * size; ++layer) {
    piece.caches.push_back(save_layer({slot, layer, at.begin, piece.end()}, in_place));
    bytes += piece.caches.back().bytes.size() + piece.caches.back().posted_bytes;
  }
  return piece;
}

void StageRunner::restore(const CachePiece& piece, Ticket link, const Collect& collect) {
  if (!block_->cache_bytes_per_token() || piece.end() > spec_.workload.context ||
      !ledger_.admits(piece, link)) {
    throw Error("a piece of cache does not continue stream {} at {}", piece.slot, piece.begin);
  }
  try {
    Regions room;
    for (int layer = piece.first_layer - 1; const LayerCache& cache : piece.caches) {
      if (cache.units != block_->cache_units(++layer))
        throw Error("the cache of layer {} is divided otherwise", layer);
      if (cache.held.size() == 0) continue;
      const std::int64_t first = spec_.share.of(cache.units).begin;
      const CacheSpan span{piece.slot, layer, piece.begin, piece.end(),
                           UnitRange{cache.held.begin - first, cache.held.end - first}};
      if (cache.posted_bytes == 0) {
        block_->restore_cache(span, cache.bytes);
        continue;
      }
      const Regions regions = block_->room_for_cache(span, cache.posted_bytes);
      if (regions.empty()) throw Error("layer {} takes no cache in place", layer);
      room.append_range(regions);
    }
    if (!room.empty()) collect(room);
  } catch (const Error&) {
    ledger_.note_run(piece.slot, piece.begin, {});  // some layers have been written
    throw;
  }
  ledger_.note_piece(piece, link);
}

Holding StageRunner::holding(int slot) const {
  const std::span<const Token> tokens = ledger_.tokens(slot);
  return {no_ticket, slot, {tokens.begin(), tokens.end()}, block_->checkpoints(slot)};
}

}  // namespace baton
