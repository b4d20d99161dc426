#pragma once

// A model whose replies the prompt dictates. Its tokens are bytes.

#include <algorithm>
#include <thread>

#include "planner/metadata.hpp"
#include "runtime/pipeline/block_runner.hpp"
#include "runtime/text/vocabulary.hpp"

namespace baton::testing {

inline constexpr Token end_token = 256;
inline constexpr int parrot_vocabulary = 257;

inline Metadata parrot_metadata() {
  std::vector<std::string> tokens;
  for (int byte = 0, unprintable = 0x100; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    const int code = printable ? byte : unprintable++;
    tokens.push_back(code < 0x80 ? std::string(1, char(code))
                                 : std::string{char(0xC0 | code >> 6), char(0x80 | (code & 0x3F))});
  }
  std::vector<std::int64_t> kinds(256, static_cast<std::int64_t>(TokenKind::normal));
  tokens.emplace_back("<|im_end|>");
  kinds.push_back(static_cast<std::int64_t>(TokenKind::control));
  return {{{"tokenizer.ggml.model", std::string("gpt2")},
           {"tokenizer.ggml.pre", std::string("gpt-2")},
           {"tokenizer.ggml.tokens", tokens},
           {"tokenizer.ggml.token_type", kinds},
           {"tokenizer.ggml.merges", std::vector<std::string>()},
           {"tokenizer.ggml.eos_token_id", std::int64_t{end_token}}}};
}

// Answers "^hello$ ... ~" with "hello", and any other prompt with x after x, slowly. A prompt that
// starts with "!" breaks it.
class Parrot : public BlockRunner {
 public:
  explicit Parrot(const BlockSpec& spec) : slots_(spec.workload.streams) {}

  std::span<const float> forward(const Batch& batch, std::span<const float> /*hidden*/) override {
    logits_.clear();
    auto token = batch.tokens.begin();
    for (const Run& run : batch.runs) {
      std::string& seen = slots_[run.slot];
      seen.resize(run.position);
      for (int left = run.count; left > 0; --left) {
        seen += static_cast<char>(*token++);
        if (left > run.outputs) continue;
        logits_.resize(logits_.size() + parrot_vocabulary, 0);
        logits_[logits_.size() - parrot_vocabulary + next(seen)] = 50;
      }
    }
    return logits_;
  }

 private:
  static Token next(const std::string& seen) {
    if (seen.starts_with('!')) throw Error("the fan fell off");
    if (!seen.contains('^')) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      return 'x';
    }
    const std::size_t at = seen.find('^') + seen.size() - seen.find('~');
    return at >= seen.find('$') ? end_token : static_cast<unsigned char>(seen[at]);
  }

  std::vector<std::string> slots_;
  std::vector<float> logits_;
};

}  // namespace baton::testing
