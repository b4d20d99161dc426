#include <nlohmann/json.hpp>

#include <set>

#include "base/file.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "planner/cluster_file.hpp"
#include "runtime/launch/ssh.hpp"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

struct InitOptions {
  std::string model = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";
  std::vector<std::string> hosts;
  std::string output = default_cluster_file;
  std::uint16_t port = default_port;
};

// JSON's escapes are all TOML's too.
std::string toml_string(const std::string& text) try {
  return nlohmann::json(text).dump();
} catch (const nlohmann::json::exception&) {
  throw InputError("{:?} is not UTF-8, as a cluster file must be", text);
}

// A relative path in the file starts from the file's folder.
std::string model_setting(const InitOptions& options) {
  if (options.model.starts_with("hf:")) return options.model;
  if (!fs::exists(options.model)) throw InputError("there is no model at {}", options.model);
  return fs::path(options.output).has_parent_path() ? fs::absolute(options.model).string()
                                                    : options.model;
}

void init_command(const InitOptions& options) {
  const Address here{"127.0.0.1", options.port};
  std::string text = fmt::format("model = {}\n\n[[node]]  # this machine\naddr = \"{}\"\n",
                                 toml_string(model_setting(options)), here.text());
  std::set<Address> taken{here};
  for (const std::string& given : options.hosts) {
    const std::string host = parse_ssh_host(given);
    const Address address = address_of_ssh_host(host, options.port);
    if (!taken.insert(address).second) {
      say(fmt::format("note: left out {}, as another node is at {}", host, address.text()));
      continue;
    }
    text += fmt::format("\n[[node]]\naddr = \"{}\"\nssh = {}\n", address.text(), toml_string(host));
  }
  AtomicFile file(options.output);
  file.write(std::as_bytes(std::span(text)));
  if (!file.commit_if_absent()) throw InputError("{} exists already", options.output);
  print(fmt::format("wrote {}\n", options.output));
}

}  // namespace

void add_init(CLI::App& app) {
  auto [command, options] = add_command(app, "init", "Write a first cluster file", init_command);
  command.add_option("hosts", options.hosts, "The other machines, as you would give them to ssh");
  command.option_defaults()->always_capture_default();
  command.add_option("--model", options.model, "A GGUF, a checkpoint folder or hf:owner/name");
  command.add_option("--port", options.port, "For the workers")->check(CLI::Range(1, 65535));
  command.add_option("-o,--output", options.output, "The file, which must not exist");
}

}  // namespace baton::cli
