#include "runtime/pipeline/model_drafter.hpp"

#include <algorithm>
#include <cmath>

#include "planner/cache_shape.hpp"
#include "runtime/text/sampling.hpp"

namespace baton {
namespace {

// Models of one family may pad their vocabularies differently, or add tokens at the end.
std::int64_t shared_vocabulary(const TensorSource& small, const TensorSource& target,
                               const Workload& workload) {
  const auto tokens = [](const TensorSource& model) {
    return model.index().metadata.get_or<std::vector<std::string>>("tokenizer.ggml.tokens", {});
  };
  const auto ours = tokens(small);
  const auto theirs = tokens(target);
  const auto same = std::ranges::mismatch(ours, theirs).in1 - ours.begin();
  if (10 * same < 9 * std::ssize(theirs)) {
    throw InputError("the draft model has another vocabulary: they differ from token {} on", same);
  }
  return std::min(check_model(small, workload), check_model(target, workload));
}

}  // namespace

ModelDrafter::ModelDrafter(const TensorSource& small, const TensorSource& target,
                           const Workload& workload, int threads)
    : workload_{.context = workload.context, .streams = workload.streams, .micro_batch = 32},
      shared_vocabulary_(shared_vocabulary(small, target, workload_)),
      runner_(small, {.layers = {0, static_cast<int>(cache_shapes(small.index()).size())},
                      .workload = workload_,
                      .threads = threads}),
      cached_(workload.streams) {}

std::optional<Guess> ModelDrafter::guess(int slot, std::span<const Token> tokens) {
  const auto size = static_cast<int>(tokens.size());
  std::vector<Token>& cached = cached_[slot];
  const int position =
      std::min<int>(size - 1, std::ranges::mismatch(cached, tokens).in1 - cached.begin());
  if (size > workload_.context || std::ranges::max(tokens.subspan(position)) >= shared_vocabulary_)
    return {};
  cached.resize(position);

  // The coordinator does nothing else meanwhile, so a long prompt is caught up with a little a
  // call.
  const Instant start = Clock::now();
  const int count = std::min(size - position, workload_.micro_batch);
  const bool is_level = position + count == size;
  const auto chunk = tokens.subspan(position, count);
  auto logits = runner_.forward(
      {{{slot, position, count, is_level ? 1 : 0}}, {chunk.begin(), chunk.end()}}, {});
  cached.append_range(chunk);
  if (!is_level) return std::nullopt;
  logits = logits.first(shared_vocabulary_);
  const Token token = sample(logits, {}, 0);
  const float sureness = std::exp(logprobs_of(logits, token, 0).chosen);
  if (count <= 2) time_per_guess_ += (Clock::now() - start - time_per_guess_) / 8;
  return Guess{token, std::min(static_cast<int>(sureness * Guess::grades), Guess::grades - 1)};
}

}  // namespace baton
