#include "runtime/import/tokenizer_pipeline.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/text/split_rules.hpp"
#include "runtime/text/vocabulary.hpp"

namespace baton {
namespace {

std::string type_of(const Json& step) { return step["type"].as<std::string>(); }

// A stage is nothing, one step, or a sequence of them under `list_key`.
std::vector<Json> steps_of(const Json& stage, std::string_view list_key) {
  if (!stage) return {};
  return type_of(stage) == "Sequence" ? stage[list_key].items() : std::vector{stage};
}

std::vector<std::string> split_patterns(const Json& stage) {
  const auto steps = steps_of(stage, "pretokenizers");
  if (steps.empty() || type_of(steps.back()) != "ByteLevel") {
    stage.refuse("must end with ByteLevel, unless model.byte_fallback is set");
  }
  std::vector<std::string> patterns;
  for (const Json& step : std::span(steps).first(steps.size() - 1)) {
    if (type_of(step) == "Digits") {
      patterns.emplace_back(step["individual_digits"].as_or(false) ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type_of(step) == "Split") {
      // Dropping what a lone pattern does not match drops nothing: ours all match everything.
      const bool keeps_matches = step["invert"].as_or(false) && steps.size() == 2 &&
                                 step["behavior"].as<std::string>() == "Removed";
      if (!keeps_matches) step["behavior"].expect<std::string>("Isolated");
      patterns.push_back(step["pattern"]["Regex"].as<std::string>());
    } else {
      step["type"].refuse();
    }
  }
  steps.back()["add_prefix_space"].expect(false);
  if (steps.back()["use_regex"].as_or(true)) patterns.emplace_back(gpt2_pattern);
  return patterns;
}

TextFrame frame_of_template(const Json& step) {
  TextFrame frame;
  auto* side = &frame.before;
  for (const Json& part : step["single"].items()) {
    if (part["Sequence"]) {
      side = &frame.after;
      continue;
    }
    const auto name = part["SpecialToken"]["id"].as<std::string>();
    for (const Json& id : step["special_tokens"][name]["ids"].items()) {
      if (*side) step["single"].refuse("adds several tokens at one end, which is not supported");
      *side = id.as<std::int64_t>();
    }
  }
  return frame;
}

}  // namespace

std::string_view recognise_split_rules(const Json& tokenizer) {
  // Qwen asks for NFC. No GGUF records that, and nearly all text is in that form already.
  for (const Json& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    step["type"].expect<std::string>("NFC");
  }
  const auto patterns = split_patterns(tokenizer["pre_tokenizer"]);
  const bool whole_words = tokenizer["model"]["ignore_merges"].as_or(false);
  for (const SplitRules& rules : all_split_rules()) {
    if (std::ranges::equal(rules.patterns, patterns) && rules.whole_words == whole_words) {
      return rules.names.front();
    }
  }
  tokenizer["pre_tokenizer"].refuse(fmt::format(
      "is not supported: it splits at {}, with ignore_merges {}", patterns, whole_words));
}

bool adds_space_prefix(const Json& tokenizer) {
  bool adds_prefix = false;
  bool marks_spaces = false;
  for (const Json& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (type_of(step) == "Prepend" && step["prepend"].as<std::string>() == space_mark) {
      adds_prefix = true;
    } else if (type_of(step) == "Replace" && step["content"].as<std::string>() == space_mark &&
               step["pattern"]["String"].as<std::string>() == " ") {
      marks_spaces = true;
    } else {
      step["type"].refuse();
    }
  }
  for (const Json& step : steps_of(tokenizer["pre_tokenizer"], "pretokenizers")) {
    step["type"].expect<std::string>("Metaspace");
    step["replacement"].expect(std::string(space_mark));
    if (step["split"].as_or(true)) step["split"].refuse("must be false");
    marks_spaces = true;
    adds_prefix = adds_prefix || (step["add_prefix_space"].as_or(true) &&
                                  step["prepend_scheme"].as_or<std::string>("always") != "never");
  }
  if (!marks_spaces) tokenizer["normalizer"].refuse("must replace spaces with \u2581");
  tokenizer["model"]["ignore_merges"].expect(false);
  return adds_prefix;
}

std::optional<TextFrame> text_frame(const Json& tokenizer) {
  std::optional<TextFrame> frame;
  for (const Json& step : steps_of(tokenizer["post_processor"], "processors")) {
    if (type_of(step) == "ByteLevel") continue;  // only moves offsets
    if (type_of(step) != "TemplateProcessing" || frame) step["type"].refuse();
    frame = frame_of_template(step);
  }
  return frame;
}

}  // namespace baton
