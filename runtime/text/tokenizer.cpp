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
  throw InputError("the model's tokenizer '{}' (tokenizer.ggml.model) is not supported", name);
}

// `role` is "bos", "eos" and so on. SentencePiece's own BOS and EOS need not be stated.
std::optional<Token> token_for(std::string_view role, const Metadata& metadata,
                               const Vocabulary& vocabulary) {
  const auto* id = metadata.find<std::int64_t>(fmt::format("tokenizer.ggml.{}_token_id", role));
  if (id != nullptr) return vocabulary.contains(*id) ? std::optional<Token>(*id) : std::nullopt;
  if (metadata.get<std::string>("tokenizer.ggml.model") != "llama") return std::nullopt;
  if (role == "bos") return vocabulary.texts.find("<s>");
  return role == "eos" ? vocabulary.texts.find("</s>") : std::nullopt;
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
  for (const std::string_view text : usual_endings) {
    if (const auto token = vocabulary.texts.find(text)) endings.push_back(*token);
  }
  return endings;
}

}  // namespace

struct Tokenizer::State {
  explicit State(const Metadata& metadata)
      : vocabulary(metadata),
        model(make_model(metadata, vocabulary)),
        bos(frame_token("bos", model->adds_bos(), metadata, vocabulary)),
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
  const AddedTokens& added = options.parse_special ? state_->all_added : state_->user_defined;
  while (!text.empty()) {
    std::size_t plain = 0;
    const AddedTokens::Entry* next = nullptr;
    while (plain < text.size() && (next = added.at_start_of(text.substr(plain))) == nullptr) {
      ++plain;
    }
    if (plain > 0) state_->model->encode(text.substr(0, plain), tokens);
    if (next == nullptr) break;
    tokens.push_back(next->token);
    text.remove_prefix(plain + next->text.size());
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

bool Tokenizer::ends_generation(Token token) const {
  return std::ranges::count(state_->endings, token) != 0;
}

std::size_t Tokenizer::size() const { return state_->vocabulary.kinds.size(); }

std::string Detokenizer::push(Token token) {
  unfinished_ += tokenizer_.bytes_of(token);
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
