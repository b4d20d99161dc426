#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/file.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/served.hpp"
#include "cli/setup.hpp"
#include "runtime/api/api_server.hpp"
#include "runtime/pipeline/local_worker.hpp"

namespace baton::cli {
namespace {

struct ServeOptions {
  std::string cluster = default_cluster_file;
  std::string listen = ApiOptions().listen.text();
  std::optional<std::string> key_file;
  int queue = ApiOptions().queue_limit;
  bool no_speculation = false;
  ServeSettings settings;
};

std::string read_key(const std::optional<std::string>& file) {
  if (!file) {
    const char* key = std::getenv("BATON_API_KEY");
    return std::string(trim(key != nullptr ? key : ""));
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::string text = read_file(*file, 4096);
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  if (trim(text).empty()) throw InputError("{} holds no API key", *file);
  return std::string(trim(text));
}

// Each client takes a descriptor, and the usual soft limit is 1,024.
void allow_all_descriptors() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Handlers and not a blocked mask, which local workers would inherit.
void on_interrupt(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
}

void exit_at_once(int /*signal*/) { ::_exit(0); }

// From now on the first SIGINT or SIGTERM only asks for a stop.
std::stop_token stop_on_interrupt() {
  static sem_t interrupted;
  sem_init(&interrupted, 0, 0);
  std::stop_source source;
  std::thread([source]() mutable {
    while (sem_wait(&interrupted) != 0) {
    }
    source.request_stop();
  }).detach();
  on_interrupt([](int) {
    on_interrupt(exit_at_once);
    sem_post(&interrupted);
  });
  return source.get_token();
}

void serve_command(const ServeOptions& options) {
  const Cluster cluster = start_cluster(options.cluster);
  on_interrupt(exit_at_once);
  allow_all_descriptors();
  ApiServer server({.listen = Address::parse_listen(options.listen),
                    .key = read_key(options.key_file),
                    .queue_limit = options.queue});
  print(fmt::format("{}{}\n", listening_prefix, server.address().text()));

  const std::filesystem::path file = model_file(cluster);
  const TensorSource source(read_index(file));
  const std::string name =
      cluster.model.starts_with("hf:") ? cluster.model.substr(3) : file.stem().string();
  ServedModel model(name, source.index().metadata);  // a bad tokenizer fails before loading
  if (!model.chat) say(fmt::format("note: no chat completions: {}", model.why_no_chat));

  ServeSettings settings = options.settings;
  settings.speculate = !options.no_speculation;
  settings.tolerates_absence = true;
  Served served(cluster, source, settings);
  const Workload& workload = served.workload();
  model.vocabulary = served.vocabulary();
  model.workload = workload;
  say(fmt::format("serving {} at http://{}/v1 (streams: {}, context: {}, queue: {})", name,
                  server.address().text(), workload.streams, workload.context, options.queue));
  say(fmt::format("dashboard at http://{}/", server.address().text()));
  server.serve(served.pipeline(), model, stop_on_interrupt());
}

}  // namespace

void add_serve(CLI::App& app) {
  auto [command, options] =
      add_command(app, "serve", "Serve the model with an OpenAI-compatible API", serve_command);
  command.add_option("cluster", options.cluster, "Cluster file")->capture_default_str();
  command.add_option("--listen", options.listen, "HOST:PORT; port 0 takes any free one")
      ->capture_default_str();
  command.add_option("--api-key-file", options.key_file,
                     "Holds the key that clients must send; by default BATON_API_KEY does");
  command.add_option("--streams", options.settings.streams, "Requests that run at once")
      ->check(CLI::Range(1, max_streams));
  command.add_option("--queue", options.queue, "Requests that may wait; more get 429")
      ->check(CLI::Range(0, max_streams))
      ->capture_default_str();
  CLI::Option* draft =
      command.add_option("--draft", options.settings.draft, "A small model to speculate with");
  command.add_flag("--no-speculation", options.no_speculation, "Never guess tokens ahead")
      ->excludes(draft);
  add_refresh_flag(command, options.settings.refresh);
}

}  // namespace baton::cli
