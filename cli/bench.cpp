#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "runtime/pipeline/benchmark.hpp"
#include "runtime/pipeline/deployment.hpp"

namespace baton::cli {
namespace {

struct BenchOptions {
  std::string cluster = default_cluster_file;
  bool refresh = false;
  int prompt_tokens = 512;
  int gen_tokens = 128;
  int streams = 1;
  bool json = false;
};

void bench_command(const BenchOptions& options) {
  Cluster cluster = start_cluster(options.cluster);
  const int needed = options.prompt_tokens + options.gen_tokens;
  if (cluster.default_context) cluster.workload.context = needed;
  if (needed > cluster.workload.context) {
    throw InputError("{} prompt and {} generated tokens exceed the file's context of {}",
                     options.prompt_tokens, options.gen_tokens, cluster.workload.context);
  }
  cluster.default_context = false;
  cluster.workload.streams = options.streams;
  const TensorSource model(read_index(model_file(cluster)));
  Workload workload = workload_for(cluster, model.index());
  workload.prompt_tokens = options.prompt_tokens;
  workload.reply_tokens = options.gen_tokens;

  Network network(ClusterKey::load_or_create());
  Deployment deployment(network, cluster, model, workload, fleet_options(),
                        probe_options(options.refresh));
  say_running(deployment.plan());
  const Rates rates = measure_rates(deployment.pipeline(), workload, deployment.vocabulary());
  if (options.json) {
    const nlohmann::ordered_json figures{
        {"load_seconds", deployment.load_time().count()},
        {"prefill_tokens_per_second", rates.prefill_tokens_per_second},
        {"decode_tokens_per_second", rates.decode_tokens_per_second}};
    return print(figures.dump(2) + '\n');
  }
  print(fmt::format("load     {}\nprefill  {:.1f} tokens/s\ndecode   {:.1f} tokens/s\n",
                    format_duration(deployment.load_time()), rates.prefill_tokens_per_second,
                    rates.decode_tokens_per_second));
}

}  // namespace

void add_bench(CLI::App& app) {
  auto [command, options] =
      add_command(app, "bench", "Time prefill and decode on random tokens", bench_command);
  command.option_defaults()->always_capture_default();
  command.add_option("cluster", options.cluster, "Cluster file");
  add_refresh_flag(command, options.refresh);
  command.add_option("--prompt-tokens", options.prompt_tokens, "For each stream")
      ->check(CLI::Range(1, max_context));
  command.add_option("--gen-tokens", options.gen_tokens, "For each stream")
      ->check(CLI::Range(0, max_context));
  command.add_option("--streams", options.streams, "Requests at once")
      ->check(CLI::Range(1, max_streams));
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace baton::cli
