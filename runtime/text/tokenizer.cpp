#include "runtime/text/tokenizer.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "runtime/text/added_tokens.hpp"
#include "runtime/text/subword_model.hpp"
#include "runtime/text/utf8.hpp"

namespace baton {
namespace {

constexpr Bytes max_text = 256 * megabyte;
constexpr std::string_view replacement_character = "\uFFFD";

std::unique_ptr<SubwordModel> make_model(const Metadata& metadata, const Vocabulary& vocabulary) {
  const auto& name = metadata.get<std::string>("tokenizer.ggml.model");
  if (name == "gpt2") return make_byte_level_bpe(metadata, vocabulary);
  if (name == "llama") return make_sentence_piece(metadata, vocabulary);
  if (name == "gemma4") return make_character_bpe(metadata, vocabulary);
  throw InputError("the model's tokenizer '{}' (tokenizer.ggml.model) is not supported", name);
}

// `role` is "bos", "eos" and so on. SentencePiece's own BOS and EOS need not be stated.
std::optional<Token> token_for(std::string_view role, const Metadata& metadata,
                               const Vocabulary& vocabulary) {
  const auto* id = metadata.find<std::int64_t>(fmt::format("tokenizer.ggml.{}_token_id", role));
  if (id != nullptr) return vocabulary.contains(*id) ? std::optional<Token>(*id) : std::nullopt;
  const std::string spelling = Tokenizer::spelling_of(role, metadata);
  return spelling.empty() ? std::nullopt : vocabulary.texts.find(spelling);
}

// The token that goes at one end of every text, if the model asks for one.
std::optional<Token> frame_token(std::string_view role, bool by_default, const Metadata& metadata,
                                 const Vocabulary& vocabulary) {
  const bool* asked = metadata.find<bool>(fmt::format("tokenizer.ggml.add_{}_token", role));
  if (!(asked != nullptr ? *asked : by_default)) return std::nullopt;
  const auto token = token_for(role, metadata, vocabulary);
  if (!token && asked != nullptr) {
    throw InputError("the model sets tokenizer.ggml.add_{0}_token but has no valid {0}_token_id",
                     role);
  }
  return token;
}

std::vector<std::int64_t> ending_tokens(const Metadata& metadata, const Vocabulary& vocabulary) {
  auto endings = metadata.get_or<std::vector<std::int64_t>>("tokenizer.ggml.eos_token_ids", {});
  for (const std::string_view role : {"eos", "eot", "eom"}) {
    if (const auto token = token_for(role, metadata, vocabulary)) endings.push_back(*token);
  }
  endings.append_range(vocabulary.usual_endings);
  // A reply in channels is several messages, and this only divides them.
  const auto message_end = vocabulary.texts.find("<|end|>");
  if (message_end && vocabulary.texts.find("<|return|>")) std::erase(endings, *message_end);
  return endings;
}

}  // namespace

struct Tokenizer::State {
  explicit State(const Metadata& metadata)
      : vocabulary(metadata),
        model(make_model(metadata, vocabulary)),
        bos(model->needs_bos() ? token_for("bos", metadata, vocabulary)
                               : frame_token("bos", model->adds_bos(), metadata, vocabulary)),
        eos(frame_token("eos", false, metadata, vocabulary)),
        endings(ending_tokens(metadata, vocabulary)) {}

  Vocabulary vocabulary;
  std::unique_ptr<SubwordModel> model;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<std::int64_t> endings;
  AddedTokens user_defined{vocabulary, false};
  AddedTokens all_added{vocabulary, true};
};

bool Tokenizer::is_in(const Metadata& metadata) {
  const auto name = metadata.get_or<std::string>("tokenizer.ggml.model", "none");
  return name != "none" && name != "no_vocab";
}

Tokenizer::Tokenizer(const Metadata& metadata) {
  if (!is_in(metadata)) throw InputError("the model has no tokenizer, so it takes only token ids");
  state_ = std::make_shared<const State>(metadata);
}

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (text.size() > max_text) {
    throw InputError("the text is {}, over the limit of {}", format_bytes(text.size()),
                     format_bytes(max_text));
  }
  std::vector<Token> tokens;
  if (options.add_bos_eos && state_->bos) tokens.push_back(*state_->bos);
  auto ranges = options.plain_ranges;
  const auto added_at = [&](std::size_t at) {
    while (!ranges.empty() && ranges.front().second <= at) ranges = ranges.subspan(1);
    const auto* entry = state_->all_added.at_start_of(text.substr(at));
    if (entry == nullptr) return entry;
    const bool allowed = options.parse_special &&
                         (ranges.empty() || at + entry->text.size() <= ranges.front().first);
    return allowed ? entry : state_->user_defined.at_start_of(text.substr(at));
  };
  for (std::size_t begin = 0; begin < text.size();) {
    std::size_t end = begin;
    const AddedTokens::Entry* next = nullptr;
    while (end < text.size() && (next = added_at(end)) == nullptr) ++end;
    if (end > begin) state_->model->encode(text.substr(begin, end - begin), tokens);
    if (next == nullptr) break;
    tokens.push_back(next->token);
    begin = end + next->text.size();
  }
  if (options.add_bos_eos && state_->eos) tokens.push_back(*state_->eos);
  return tokens;
}

std::string Tokenizer::bytes_of(Token token) const {
  const Vocabulary& vocabulary = state_->vocabulary;
  if (!vocabulary.contains(token)) return {};
  switch (vocabulary.kinds[token]) {
    case TokenKind::normal:
    case TokenKind::byte:
      return state_->model->decode(token);
    case TokenKind::user_defined:
      return std::string(vocabulary.texts[token]);
    default:
      return {};
  }
}

std::optional<Token> Tokenizer::control_token(std::string_view text) const {
  const auto token = state_->vocabulary.texts.find(text);
  return token && state_->vocabulary.is_special(*token) ? token : std::nullopt;
}

std::string Tokenizer::spelling_of(std::string_view role, const Metadata& metadata) {
  const auto* texts = metadata.find<std::vector<std::string>>("tokenizer.ggml.tokens");
  const auto* id = metadata.find<std::int64_t>(fmt::format("tokenizer.ggml.{}_token_id", role));
  if (id != nullptr)
    return texts != nullptr && *id >= 0 && *id < std::ssize(*texts) ? (*texts)[*id] : "";
  if (metadata.get_or<std::string>("tokenizer.ggml.model", "") != "llama") return "";
  return role == "bos" ? "<s>" : role == "eos" ? "</s>" : "";
}

bool Tokenizer::ends_generation(Token token) const {
  return std::ranges::contains(state_->endings, token);
}

std::size_t Tokenizer::size() const { return state_->vocabulary.kinds.size(); }

Detokenizer::Detokenizer(Tokenizer tokenizer, std::span<const std::string> shown_control_texts)
    : tokenizer_(std::move(tokenizer)) {
  for (const std::string& text : shown_control_texts) {
    if (const auto token = tokenizer_.control_token(text)) shown_.emplace(*token, text);
  }
}

std::string Detokenizer::push(Token token) {
  const auto shown = shown_.find(token);
  unfinished_ += shown != shown_.end() ? shown->second : tokenizer_.bytes_of(token);
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Utf8Step step = first_utf8_step(rest);
    if (step.kind == Utf8Step::unfinished) break;
    text += step.kind == Utf8Step::character ? rest.substr(0, step.length) : replacement_character;
    rest.remove_prefix(step.length);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string Detokenizer::finish() {
  return std::exchange(unfinished_, {}).empty() ? "" : std::string(replacement_character);
}

}  // namespace baton
