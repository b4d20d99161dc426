#include "runtime/text/tokenizer.hpp"

#include <algorithm>
#include <random>

#include "runtime/text/chat.hpp"
#include "runtime/text/pair_merger.hpp"
#include "runtime/text/pre_tokenizer.hpp"
#include "runtime/text/vocabulary.hpp"
#include "tests/support/mentions.hpp"

namespace baton {
namespace {

using testing::check_refuses;
using Texts = std::vector<std::string>;
using Integers = std::vector<std::int64_t>;

class TestVocabulary {
 public:
  void add(const Texts& texts, TokenKind kind = TokenKind::normal) {
    texts_.append_range(texts);
    kinds_.resize(texts_.size(), static_cast<std::int64_t>(kind));
    set("tokens", texts_);
    set("token_type", kinds_);
  }

  TestVocabulary& set(const std::string& key, Metadata::Value value) {
    metadata_.values["tokenizer.ggml." + key] = std::move(value);
    return *this;
  }

  Tokenizer tokenizer() const { return Tokenizer(metadata_); }
  std::int64_t id(const std::string& text) const {
    return std::ranges::find(texts_, text) - texts_.begin();
  }

  // The tokens' spellings, with a comma between them.
  std::string cut(std::string_view text, const EncodeOptions& options = {}) const {
    std::string joined;
    for (const Token token : tokenizer().encode(text, options)) joined += ',' + texts_.at(token);
    return joined.erase(0, 1);
  }

 private:
  Texts texts_;
  Integers kinds_;
  Metadata metadata_;
};

TestVocabulary byte_level() {
  TestVocabulary vocabulary;
  Texts letters;
  for (int code = '!'; code <= '~'; ++code) letters.emplace_back(1, code);
  for (int code = 0xA1; code <= 0x143; ++code) {
    if (code != 0xAD) letters.push_back({char(0xC0 | code >> 6), char(0x80 | (code & 0x3F))});
  }
  vocabulary.add(letters);
  vocabulary.add({"bc", "ab", "aa", "Ġa", "12", "xyz", "<|im_end|>"});
  vocabulary.add({"<s>", "<s>!"}, TokenKind::control);
  vocabulary.add({"<é>"}, TokenKind::user_defined);
  return vocabulary.set("model", std::string("gpt2"))
      .set("pre", std::string("gpt-2"))
      .set("bos_token_id", vocabulary.id("<s>"))
      .set("merges", Texts{"b c", "a b", "a a", "Ġ a", "1 2"});
}

TestVocabulary sentence_piece() {
  TestVocabulary vocabulary;
  vocabulary.add({"<unk>"}, TokenKind::unknown);
  vocabulary.add({"<s>", "</s>"}, TokenKind::control);
  Texts bytes;
  for (int byte = 0; byte < 256; ++byte) bytes.push_back(fmt::format("<0x{:02X}>", byte));
  vocabulary.add(bytes, TokenKind::byte);
  vocabulary.add({"▁", "a", "b", "c", "<", "s", ">", "<s", "▁a", "ab", "aa", "bc"});
  std::vector<double> scores(vocabulary.id("bc"), -2);
  scores.push_back(-1);
  return vocabulary.set("model", std::string("llama")).set("scores", scores);
}

std::string streamed(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  Detokenizer stream(tokenizer);
  std::string text;
  for (const Token token : tokens) {
    const std::string piece = stream.push(token);
    REQUIRE(valid_utf8_prefix(piece) == piece.size());
    text += piece;
  }
  return text + stream.finish();
}

std::string words(std::string_view rules, std::string_view text) {
  std::string joined;
  PreTokenizer(split_rules_named(rules)).split(text, [&](auto word) { (joined += '|') += word; });
  return joined.erase(0, 1);
}

TEST_CASE("BPE merges by rank, leftmost first, and never across words") {
  TestVocabulary vocabulary = byte_level();
  CHECK(vocabulary.cut("abc aaa\n12") == "a,bc,Ġ,aa,a,Ċ,12");
  CHECK(vocabulary.cut("xyz") == "x,y,z");
  CHECK(vocabulary.cut("").empty());
  CHECK(vocabulary.set("pre", std::string("smollm")).cut("12") == "1,2");
  CHECK(vocabulary.set("pre", std::string("llama-bpe")).cut("xyz") == "<s>,xyz");
}

TEST_CASE("SentencePiece merges by score and falls back to bytes") {
  TestVocabulary vocabulary = sentence_piece();
  CHECK(vocabulary.cut("abc é") == "<s>,▁a,bc,▁,<0xC3>,<0xA9>");
  CHECK(vocabulary.cut("a</s>a") == "<s>,▁a,</s>,▁a");
  vocabulary.set("add_space_prefix", false).set("add_bos_token", false).set("add_eos_token", true);
  CHECK(vocabulary.cut("ab") == "ab,</s>");
  CHECK(vocabulary.cut("<s>", {.add_bos_eos = false, .parse_special = false}) == "<s,>");
}

TEST_CASE("Gemma 4 merges characters by rank, within lines, and falls back to bytes") {
  TestVocabulary vocabulary = sentence_piece();
  vocabulary.add({"\n", "\n\n\n", "a\n"});
  vocabulary.set("model", std::string("gemma4")).set("bos_token_id", vocabulary.id("<s>"));
  vocabulary.set("merges", Texts{"a \n", "a b", "b c", "▁ a"}).set("add_bos_token", false);
  CHECK(vocabulary.cut("abc a\n\n\né\n\n") == "<s>,ab,c,▁a,\n\n\n,<0xC3>,<0xA9>,\n,\n");
  CHECK(streamed(vocabulary.tokenizer(), vocabulary.tokenizer().encode("a é\n")) == "a é\n");
}

TEST_CASE("each family cuts words in its own way") {
  const std::string text = "I'M  1234 fooBar!\n\n";
  CHECK(words("gpt-2", text) == "I|'|M| | 1234| fooBar|!|\n\n");
  CHECK(words("smollm", text) == "I|'|M|  |1|2|3|4| fooBar|!|\n\n");
  CHECK(words("llama-bpe", text) == "I|'M| | |123|4| fooBar|!\n\n");
  CHECK(words("qwen2", text) == "I|'M| | |1|2|3|4| fooBar|!\n\n");
  CHECK(words("tekken", text) == "I|'M| | |1|2|3|4| foo|Bar|!\n\n");
  CHECK(words("deepseek-llm", text) == "I|'|M|  |1234| fooBar|!|\n|\n");
  CHECK(words("qwen2", "e\u0301\u0301s") == "e|\u0301\u0301|s");
  CHECK(words("qwen35", "e\u0301\u0301s") == "e\u0301\u0301s");
  CHECK(words("minimax-m2", text + "/a中文") == "I'M| | |123|4| foo|Bar|!\n\n/|a中文");
  CHECK(words("kimi-k2", text + "/a中文。かな") == "I'M| | |123|4| foo|Bar|!\n\n|/a|中文|。かな");
  CHECK(words("gpt-2", "né\xFF中文") == "né|\xFF|中文");
}

TEST_CASE("the longest special token wins, and only when asked for") {
  const TestVocabulary vocabulary = byte_level();
  CHECK(vocabulary.cut("a<s>!<s><s") == "a,<s>!,<s>,<,s");
  CHECK(vocabulary.cut("<s><é>", {.parse_special = false}) == "<,s,>,<é>");
  CHECK(streamed(vocabulary.tokenizer(), vocabulary.tokenizer().encode("<s><é> a")) == "<é> a");
}

TEST_CASE("any bytes survive a round trip") {
  const Texts parts{"a", "b",  "c",  " ",    "\n",   "12",           "'s",
                    "É", "中", "😀", "\xFF", "\xE4", "\xED\xA0\x80", {'\0'}};
  std::vector tokenizers{sentence_piece().set("add_space_prefix", false).tokenizer()};
  for (const SplitRules& rules : all_split_rules()) {
    tokenizers.push_back(byte_level().set("pre", std::string(rules.names[0])).tokenizer());
  }
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text;
    while (random() % 12 != 0) text += parts[random() % parts.size()];
    for (const Tokenizer& tokenizer : tokenizers) {
      std::string bytes;
      for (const Token token : tokenizer.encode(text)) bytes += tokenizer.bytes_of(token);
      REQUIRE(bytes == text);
    }
  }
}

TEST_CASE("the merger agrees with rescanning every pair") {
  std::mt19937 random(2);
  PairMerger merger;
  for (int round = 0; round < 300; ++round) {
    const auto rank_of = [&](std::string_view left, std::string_view right) {
      const auto hash = std::hash<std::string>{}(fmt::format("{} {} {}", left, right, round)) % 6;
      return hash < 4 ? std::optional<double>(hash) : std::nullopt;
    };
    std::string text;
    Texts expected;
    while (text.size() < 24) text += expected.emplace_back(1, 'a' + random() % 3);
    while (true) {
      std::size_t best = 0;
      double lowest = 4;
      for (std::size_t i = 1; i < expected.size(); ++i) {
        const double rank = rank_of(expected[i - 1], expected[i]).value_or(4);
        if (rank < lowest) std::tie(lowest, best) = std::pair(rank, i);
      }
      if (best == 0) break;
      expected[best - 1] += expected[best];
      expected.erase(expected.begin() + best);
    }
    Texts pieces;
    merger.merge(text, rank_of, [&](std::string_view piece) { pieces.emplace_back(piece); });
    REQUIRE(pieces == expected);
  }
}

TEST_CASE("a megabyte in one word is encoded") {
  const std::string word(1'000'000, 'a');
  CHECK(byte_level().tokenizer().encode(word).size() == word.size() / 2);
  const std::string spaces = std::string(1'000'000, ' ') + "\t!";
  for (const SplitRules& rules : all_split_rules()) {
    CHECK(words(rules.names[0], spaces).size() <= spaces.size() + 2);
  }
}

TEST_CASE("the stream holds back half a character and replaces what cannot be one") {
  const Tokenizer tokenizer = sentence_piece().tokenizer();
  const auto byte = [](int value) { return 3 + value; };
  Detokenizer stream(tokenizer);
  CHECK(stream.push(static_cast<Token>(sentence_piece().id("▁a"))) == " a");
  CHECK(stream.push(byte(0xE4)).empty());
  CHECK(stream.push(byte(0xB8)).empty());
  CHECK(stream.push(byte(0xAD)) == "中");
  CHECK(streamed(tokenizer, {byte(0xE4), byte(0xB8), byte('x'), byte(0xF0)}) == "\uFFFDx\uFFFD");
  CHECK(streamed(tokenizer, {byte(0xED), byte(0xA0), byte(0xC0)}) == "\uFFFD\uFFFD\uFFFD");
  CHECK(streamed(tokenizer, {-1, static_cast<Token>(tokenizer.size()), 1 << 30}).empty());
}

TEST_CASE("generation ends at every ending that the model states or usually has") {
  TestVocabulary vocabulary = byte_level();
  vocabulary.set("eos_token_id", std::int64_t{1}).set("eot_token_id", std::int64_t{2});
  const Tokenizer tokenizer = vocabulary.set("eos_token_ids", Integers{3}).tokenizer();
  for (const auto token : Integers{1, 2, 3, vocabulary.id("<|im_end|>")}) {
    CHECK(tokenizer.ends_generation(token));
  }
  for (const auto token : Integers{-1, 0, vocabulary.id("<s>")}) {
    CHECK(!tokenizer.ends_generation(token));
  }
}

TEST_CASE("whether a token ends a reply may depend on the rest of the vocabulary") {
  const auto ends = [](const Texts& added) {
    TestVocabulary vocabulary = byte_level();
    vocabulary.add(added);
    return vocabulary.tokenizer().ends_generation(vocabulary.id(added.front()));
  };
  CHECK(ends({"<|end|>"}));
  CHECK(!ends({"<|end|>", "<|return|>", "<|call|>"}));
  CHECK(ends({"<|call|>", "<|end|>", "<|return|>"}));
  CHECK(!ends({"<|user|>"}));
  CHECK(ends({"<|user|>", "<|observation|>"}));
  CHECK(ends({"<|tool_response>"}));
}

TEST_CASE("a tokenizer that is absent, unknown or inconsistent is refused by name") {
  const auto with = [](TestVocabulary vocabulary, const char* key, const Metadata::Value& value) {
    return [broken = vocabulary.set(key, value)] { broken.tokenizer(); };
  };
  CHECK(!Tokenizer::is_in({}));
  check_refuses(with(byte_level(), "model", std::string("none")), {"no tokenizer"});
  check_refuses(with(byte_level(), "model", std::string("bert")), {"'bert'"});
  check_refuses(with(byte_level(), "pre", std::string("novel")), {"'novel'"});
  check_refuses(with(byte_level(), "token_type", Integers{1}), {"1 token types"});
  check_refuses(with(byte_level(), "add_eos_token", true), {"eos_token_id"});
  check_refuses(with(sentence_piece(), "scores", std::vector{0.0}), {"1 token scores"});
}

TEST_CASE("a prompt's parts merge as one text, with control tokens only from the template") {
  const TestVocabulary vocabulary = sentence_piece();
  const Tokenizer tokenizer = vocabulary.tokenizer();
  const auto encoded = [&](std::vector<ChatPrompt::Part> parts) {
    return encode_prompt(tokenizer, {std::move(parts)});
  };
  CHECK(encoded({{"<s>b", true}, {"c a", false}, {"</s>", true}}) ==
        tokenizer.encode("<s>bc a</s>", {.add_bos_eos = false}));
  const auto plain = tokenizer.encode("<s>", {.add_bos_eos = false, .parse_special = false});
  CHECK(encoded({{"<s>", false}}) == plain);
  CHECK(encoded({{"<", true}, {"s", false}, {">", true}}) == plain);
  CHECK(encoded({{"<", true}, {"", false}, {"s>", true}}) == std::vector<Token>{1});
}

TEST_CASE("a stream shows only the control tokens that it is asked to") {
  const TestVocabulary vocabulary = sentence_piece();
  Detokenizer stream(vocabulary.tokenizer(), Texts{"</s>", "absent"});
  CHECK(stream.push(vocabulary.id("<s>")).empty());
  CHECK(stream.push(vocabulary.id("</s>")) == "</s>");
}

}  // namespace
}  // namespace baton
