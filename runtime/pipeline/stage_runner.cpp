#include "runtime/pipeline/stage_runner.hpp"

namespace baton {
namespace {

constexpr Bytes piece_bytes = megabyte;

}  // namespace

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

void StageRunner::run(Step step, const Emit& emit) {
  check_batch(step.batch, spec_.workload);
  if (!step.skipped) copy_prefixes(step);
  // Earlier stages may have run a skipped step, so what it would have replaced is void here too.
  std::span<const Token> tokens = step.batch.tokens;
  for (const Run& run : step.batch.runs) {
    ledger_.note_run(run.slot, run.position, tokens.first(step.skipped ? 0 : run.count));
    tokens = tokens.subspan(run.count);
  }
  if (step.skipped) {
    step.hidden.clear();
    samples(spec_.role) ? emit(StepResult{.id = step.id, .stage_seconds = step.stage_seconds})
                        : emit(std::move(step));
    return;
  }
  const Instant start = Clock::now();
  const std::span<const float> values = block_->forward(step.batch, step.hidden);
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

std::optional<CachePiece> StageRunner::save(int slot, LayerRange layers, const CacheCursor& at) {
  const std::optional<Bytes> token_bytes = block_->cache_bytes_per_token();
  if (!token_bytes || slot >= spec_.workload.streams || layers.overlap(spec_.layers) != layers)
    return std::nullopt;
  const std::span<const Token> held = ledger_.tokens(slot);
  if (at.begin >= std::ssize(held)) return std::nullopt;
  const std::size_t most = at.layers_read > 0
                               ? at.end - at.begin
                               : std::max<Bytes>(1, piece_bytes / (*token_bytes + sizeof(Token)));
  const auto tokens = held.subspan(at.begin, std::min(most, held.size() - at.begin));
  const int first_layer = at.unread(layers).begin;
  CachePiece piece{no_ticket, slot, first_layer, at.begin, {tokens.begin(), tokens.end()}};
  Bytes bytes = 0;
  for (int layer = first_layer; layer < layers.end && bytes < 2 * piece_bytes; ++layer) {
    piece.caches.push_back(block_->save_cache({slot, layer, at.begin, piece.end()}));
    bytes += piece.caches.back().size();
  }
  return piece;
}

void StageRunner::restore(const CachePiece& piece, Ticket link) {
  if (!block_->cache_bytes_per_token() || piece.end() > spec_.workload.context ||
      !ledger_.admits(piece, link)) {
    throw Error("a piece of cache does not continue stream {} at {}", piece.slot, piece.begin);
  }
  try {
    for (int layer = piece.first_layer; const auto& cache : piece.caches)
      block_->restore_cache({piece.slot, layer++, piece.begin, piece.end()}, cache);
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
