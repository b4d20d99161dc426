#include "runtime/import/tokenizer_import.hpp"

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "runtime/import/tokenizer_pipeline.hpp"
#include "runtime/text/vocabulary.hpp"

namespace baton {
namespace {

class TokenizerImport {
 public:
  TokenizerImport(const std::filesystem::path& folder, std::int64_t rows)
      : folder_(folder),
        tokenizer_(Json::read(folder / "tokenizer.json")),
        settings_(Json::read_if_present(folder / "tokenizer_config.json")),
        kinds_(rows, TokenKind::unused) {
    // Embeddings are often padded beyond the vocabulary.
    for (std::int64_t id = 0; id < rows; ++id) texts_.push_back(fmt::format("[PAD{}]", id));
  }

  Metadata run() && {
    const Json model = tokenizer_["model"];
    model["type"].expect<std::string>("BPE");
    model["dropout"].expect(0.0);
    model["continuing_subword_prefix"].expect<std::string>("");
    model["end_of_word_suffix"].expect<std::string>("");
    read_vocabulary();
    if (model["byte_fallback"].as_or(false)) {
      describe_sentence_piece();
    } else {
      set("model", std::string("gpt2"));
      set("pre", std::string(recognise_split_rules(tokenizer_)));
      set("merges", merges(" "));
    }
    describe_roles();
    describe_chat_templates();
    std::vector<std::int64_t> types;
    types.reserve(kinds_.size());
    for (const TokenKind kind : kinds_) types.push_back(static_cast<std::int64_t>(kind));
    set("token_type", std::move(types));
    set("tokens", std::move(texts_));
    return std::move(metadata_);
  }

 private:
  void set(std::string_view key, Metadata::Value value) {
    metadata_.values[fmt::format("tokenizer.ggml.{}", key)] = std::move(value);
  }

  bool has_row(std::int64_t id) const { return id >= 0 && id < std::ssize(texts_); }

  void read_vocabulary() {
    const Json vocabulary = tokenizer_["model"]["vocab"];
    if (!vocabulary) vocabulary.refuse("is missing");
    for (auto& [text, value] : vocabulary.members()) {
      const auto id = value.as<std::int64_t>();
      if (!has_row(id)) value.refuse(fmt::format("is outside vocab_size, {}", texts_.size()));
      texts_[id] = std::move(text);
      kinds_[id] = TokenKind::normal;
    }
    for (const auto& [id, token] : settings_["added_tokens_decoder"].members()) {
      add_token(parse_number<std::int64_t>(id).value_or(-1), token);
    }
    for (const Json& token : tokenizer_["added_tokens"].items()) {
      add_token(token["id"].as<std::int64_t>(), token);
    }
  }

  void add_token(std::int64_t id, const Json& token) {
    if (!has_row(id)) return;  // typically padding that the model was never given
    for (const auto* key : {"lstrip", "rstrip", "single_word"}) token[key].expect(false);
    texts_[id] = token["content"].as<std::string>();
    kinds_[id] = token["special"].as_or(false) ? TokenKind::control : TokenKind::user_defined;
  }

  // By rank, with `between` between the halves. Older files hold "a b", newer ones ["a", "b"].
  std::vector<std::string> merges(std::string_view between) const {
    std::vector<std::string> joined;
    for (const Json& merge : tokenizer_["model"]["merges"].items()) {
      std::vector<std::string> halves;
      if (merge.is_string()) {
        const auto text = merge.as<std::string>();
        for (const std::string_view half : split(text, ' ')) halves.emplace_back(half);
      } else {
        for (const Json& half : merge.items()) halves.push_back(half.as<std::string>());
      }
      if (halves.size() != 2) merge.refuse("must be two tokens");
      joined.push_back(halves[0].append(between).append(halves[1]));
    }
    return joined;
  }

  // The merges were derived from SentencePiece's scores, so their order gives the scores back.
  void describe_sentence_piece() {
    set("model", std::string("llama"));
    set("add_space_prefix", adds_space_prefix(tokenizer_));
    const StringTable merged(merges(""));
    std::vector<double> scores;
    scores.reserve(texts_.size());
    for (const std::string& text : texts_) {
      scores.push_back(-static_cast<double>(merged.find(text).value_or(merged.size())));
    }
    set("scores", std::move(scores));

    const StringTable ids(texts_);
    for (int byte = 0; byte < 256; ++byte) {
      if (const auto id = ids.find(fmt::format("<0x{:02X}>", byte))) kinds_[*id] = TokenKind::byte;
    }
    if (const auto id = id_of(tokenizer_["model"]["unk_token"])) {
      kinds_[*id] = TokenKind::unknown;
      set("unknown_token_id", *id);
    }
  }

  // `token` is a text, or an object that holds one.
  std::optional<std::int64_t> id_of(const Json& token) const {
    if (!token) return std::nullopt;
    const auto text = (token.is_string() ? token : token["content"]).as<std::string>();
    const std::int64_t id = std::ranges::find(texts_, text) - texts_.begin();
    return has_row(id) ? std::optional(id) : std::nullopt;
  }

  // Every id that the checkpoint's files give a role such as "eos", the tokenizer's own first.
  std::vector<std::int64_t> ids_for(std::string_view role) const {
    std::vector<std::int64_t> ids;
    const auto add = [&](std::int64_t id) {
      if (has_row(id) && !std::ranges::contains(ids, id)) ids.push_back(id);
    };
    for (const Json& file :
         {settings_, Json::read_if_present(folder_ / "special_tokens_map.json")}) {
      add(id_of(file[fmt::format("{}_token", role)]).value_or(-1));
    }
    for (const auto* name : {"generation_config.json", "config.json"}) {
      const Json value = Json::read_if_present(folder_ / name)[fmt::format("{}_token_id", role)];
      for (const Json& id : value.is_array() ? value.items() : std::vector{value}) {
        add(id.as_or<std::int64_t>(-1));
      }
    }
    return ids;
  }

  // `framing` is the token that the post-processor adds in this role. Returns all the role's ids.
  std::vector<std::int64_t> describe_role(std::string_view role, bool has_template,
                                          std::optional<std::int64_t> framing) {
    std::vector<std::int64_t> ids = ids_for(role);
    if (framing) {
      if (!has_row(*framing)) tokenizer_["post_processor"].refuse("adds an unknown token");
      std::erase(ids, *framing);
      ids.insert(ids.begin(), *framing);
    }
    const std::string flag = fmt::format("add_{}_token", role);
    set(flag, has_template ? framing.has_value() : settings_[flag].as_or(false) && !ids.empty());
    if (!ids.empty()) set(fmt::format("{}_token_id", role), ids.front());
    return ids;
  }

  void describe_roles() {
    const auto frame = text_frame(tokenizer_);
    describe_role("bos", frame.has_value(), frame.value_or(TextFrame{}).before);
    const auto endings = describe_role("eos", frame.has_value(), frame.value_or(TextFrame{}).after);
    // llama.cpp reads no list, only these two further endings.
    if (endings.size() > 1) set("eot_token_id", endings[1]);
    if (endings.size() > 2) set("eom_token_id", endings[2]);
    if (endings.size() > 1) set("eos_token_ids", endings);
    if (const auto ids = ids_for("pad"); !ids.empty()) set("padding_token_id", ids.front());
  }

  void describe_chat_templates() {
    const std::string key = "tokenizer.chat_template";
    const Json stated = settings_["chat_template"];
    if (stated.is_string()) {
      metadata_.values[key] = stated.as<std::string>();
    } else {
      for (const Json& entry : stated.items()) {
        const auto name = entry["name"].as<std::string>();
        metadata_.values[name == "default" ? key : fmt::format("{}.{}", key, name)] =
            entry["template"].as<std::string>();
      }
    }
    if (const auto file = folder_ / "chat_template.jinja"; exists(file)) {
      metadata_.values[key] = read_file(file, 10 * megabyte);
    }
  }

  std::filesystem::path folder_;
  Json tokenizer_;
  Json settings_;
  std::vector<std::string> texts_;
  std::vector<TokenKind> kinds_;
  Metadata metadata_;
};

}  // namespace

Metadata import_tokenizer(const std::filesystem::path& folder, std::int64_t rows) {
  if (exists(folder / "tokenizer.json")) return TokenizerImport(folder, rows).run();
  for (const std::string_view name : other_tokenizer_names) {
    if (exists(folder / name)) {
      throw InputError("{} has {} but no tokenizer.json; transformers' save_pretrained writes one",
                       folder.string(), name);
    }
  }
  return {{{"tokenizer.ggml.model", std::string("none")}}};
}

}  // namespace baton
