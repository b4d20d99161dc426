#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "runtime/import/model_source.hpp"

namespace baton::cli {
namespace {

struct ImportCommandOptions {
  std::string source;
  std::string output;
  std::string type;
};

void import_command(const ImportCommandOptions& options) {
  ImportOptions conversion;
  if (!options.type.empty()) conversion.type = TensorType::parse(options.type);
  import_model(options.source, options.output, conversion, {.progress = progress_line()});
  say(fmt::format("wrote {} ({})", options.output,
                  format_bytes(std::filesystem::file_size(options.output))));
}

}  // namespace

void add_import(CLI::App& app) {
  auto [command, options] =
      add_command(app, "import", "Convert a Hugging Face checkpoint to GGUF", import_command);
  command.add_option("source", options.source, "Checkpoint folder or hf:owner/name")->required();
  command.add_option("-o,--output", options.output, "The GGUF to write")->required();
  command.add_option("--type", options.type, "ggml type of the matrices, such as q8_0");
}

}  // namespace baton::cli
