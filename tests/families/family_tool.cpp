// Writes the families' models for bench/check_logits.py, and prints baton's logits for any GGUF.

#include <fmt/ranges.h>

#include "base/text.hpp"
#include "runtime/model/seeded_model.hpp"
#include "tests/families/family.hpp"
#include "tests/families/stages.hpp"

using namespace baton;
using namespace baton::testing;

namespace {

void print_logits(const char* model, std::span<char*> ids) {
  const TensorSource source(read_gguf_index(model));
  std::vector<Token> tokens;
  for (const char* id : ids) tokens.push_back(parse_number<Token>(id).value());
  const Workload workload{
      .context = static_cast<int>(tokens.size()), .micro_batch = 32, .logit_rows = 32};
  const auto vocabulary = static_cast<std::size_t>(check_model(source, workload));
  const std::vector<float> all = Stages(source, {}, {.workload = workload}).logits(tokens);
  for (std::span rest(all); !rest.empty(); rest = rest.subspan(vocabulary))
    fmt::print("{}\n", fmt::join(rest.first(vocabulary), " "));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string verb = argc > 1 ? argv[1] : "";
  if (verb == "list") {
    for (const Family& family : families()) fmt::print("{}\n", family.name);
  } else if (verb == "prompt") {
    const auto prompt =
        argc > 2 ? family_prompt(parse_number<int>(argv[2]).value()) : family_prompt();
    fmt::print("{}\n", fmt::join(prompt, " "));
  } else if (verb == "write" && argc == 5) {
    const auto family = std::ranges::find(families(), argv[2], &Family::name);
    if (family == families().end()) throw InputError("there is no family {}", argv[2]);
    SeededModel().write(argv[4], family->recipe(TensorType::parse(argv[3])).index);
  } else if (verb == "logits" && argc > 3) {
    print_logits(argv[2], {argv + 3, argv + argc});
  } else {
    throw InputError(
        "usage: family_tool list | prompt [N] | write NAME TYPE OUT | logits GGUF ID...");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
