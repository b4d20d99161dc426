#include <sstream>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"

namespace baton::cli {
namespace {

void manifest_command(const std::string& model) {
  std::ostringstream text;
  write_manifest(read_index(model_file({.model = model})), text);
  print(text.str());
}

}  // namespace

void add_manifest(CLI::App& app) {
  auto [command, model] =
      add_command(app, "manifest", "List a model's tensors as TSV", manifest_command);
  command.add_option("model", model, "GGUF, checkpoint folder or hf:owner/name")->required();
}

}  // namespace baton::cli
