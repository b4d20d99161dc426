// A model's perplexity on a text, by llama-perplexity's method: the text is cut into chunks of 512
// tokens, and the second half of each is scored.
// Usage: perplexity MODEL TEXT CHUNKS

#include <fmt/core.h>

#include <cmath>
#include <thread>

#include "base/text.hpp"
#include "planner/cache_shape.hpp"
#include "runtime/model/model_runner.hpp"
#include "runtime/text/sampling.hpp"
#include "runtime/text/tokenizer.hpp"

using namespace baton;

int main(int argc, char** argv) try {
  if (argc != 4) throw InputError("usage: perplexity MODEL TEXT CHUNKS");
  constexpr int length = 512;
  constexpr int rows = length / 2;
  const TensorSource source(read_gguf_index(argv[1]));
  const Tokenizer tokenizer(source.index().metadata);
  const std::vector<Token> start = tokenizer.encode("");
  const std::vector<Token> text =
      tokenizer.encode(read_file(argv[2], 100 * megabyte), {.parse_special = false});
  const int chunks = parse_number<int>(argv[3]).value_or(0);
  if (chunks < 1 || chunks > std::ssize(text) / length)
    throw InputError("the text has {} whole chunks", text.size() / length);

  ModelRunner model(source,
                    {.layers = {0, static_cast<int>(cache_shapes(source.index()).size())},
                     .workload = {.context = length, .micro_batch = length, .logit_rows = rows},
                     .threads = static_cast<int>(std::thread::hardware_concurrency())});
  double surprise = 0;
  for (auto first = text.begin(); first < text.begin() + chunks * length; first += length) {
    Batch batch{{{0, 0, length, rows}}, {first, first + length}};
    if (!start.empty()) batch.tokens.front() = start.front();
    const std::span<const float> logits = model.forward(batch, {});
    const std::size_t each = logits.size() / rows;
    for (int row = 0; row + 1 < rows; ++row)
      surprise -= logprobs_of(logits.subspan(row * each, each), first[rows + row + 1], 0).chosen;
  }
  fmt::print("{:.4f}\n", std::exp(surprise / chunks / (rows - 1)));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
