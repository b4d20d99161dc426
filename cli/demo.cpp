#include <fmt/ranges.h>

#include <list>

#include "base/temp_dir.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/fitted.hpp"
#include "planner/glm_flash_index.hpp"
#include "planner/report.hpp"
#include "runtime/model/model_runner.hpp"
#include "runtime/model/seeded_model.hpp"
#include "runtime/pipeline/pipeline.hpp"

namespace baton::cli {
namespace {

constexpr int world_size = 3;

void heading(std::string_view text) { print(fmt::format("\n== {} ==\n\n", text)); }

NodeCaps assumed_desktop(Bytes ram) {
  return {.ram_available_bytes = ram,
          .devices = {{"cpu", "assumed", ram, true, 1000, 60e9}},
          .disk_free_bytes = 20 * ram,
          .disk_bytes_per_second = 3e9,
          .assumed = true};
}

// Plans a large model on the nodes, the third a standby for the second, and retires the second.
void show_planning(Cluster cluster, std::vector<NodeCaps> caps, const TensorIndex& index) {
  cluster.workload.context = 8192;
  cluster.nodes[2].role = NodeRole::standby;
  cluster.nodes[2].standby_for = cluster.nodes[1].address;
  const ModelCost model = price_model(index, cluster);
  const Workload workload = workload_for(cluster, index);
  heading("2. Price the model");
  print(model_summary(model, workload));

  heading("3. Plan");
  auto outcome = plan(cluster, caps, model, workload);
  if (const auto* no_fit = std::get_if<NoFit>(&outcome)) {
    const Bytes ram = std::max(32 * gigabyte, no_fit->needed_bytes / 3 / gigabyte * gigabyte);
    print(
        fmt::format("This machine cannot hold it: {}\n\nGoing on with three assumed nodes of {} "
                    "of RAM and a fast disk.\n\n",
                    no_fit->message, format_bytes(ram)));
    caps.assign(world_size, assumed_desktop(ram));
    outcome = plan(cluster, caps, model, workload);
  }
  const Plan before = fitted(std::move(outcome));
  print(plan_table(before));

  heading("4. Retire the second node");
  const Address& leaving = cluster.nodes[1].address;
  print(retirement_report(before, fitted(retire(cluster, caps, model, workload, before, leaving))));
}

struct Generation {
  std::vector<float> prompt_logits;
  std::vector<Token> reply;

  bool operator==(const Generation&) const = default;
};

Generation answer_alone(const TensorSource& model, const BlockSpec& whole, const Request& request) {
  ModelRunner runner(model, whole);
  const auto length = static_cast<int>(request.prompt.size());
  std::span<const float> logits = runner.forward({{{0, 0, length, length}}, request.prompt}, {});
  Generation answer{{logits.begin(), logits.end()}};
  logits = logits.last(logits.size() / length);
  for (int position = length; position < length + request.max_tokens; ++position) {
    answer.reply.push_back(sample(logits, request.sampling, position - 1));
    logits = runner.forward({{{0, position, 1, 1}}, {answer.reply.back()}}, {});
  }
  return answer;
}

Generation answer_through(Pipeline pipeline, const Request& request) {
  Generation answer;
  pipeline.scheduler().submit(request);
  while (const auto event = pipeline.next()) {
    if (const auto* row = std::get_if<LogitsRow>(&*event)) {
      answer.prompt_logits.append_range(row->values);
    } else {
      answer.reply.push_back(*std::get<Generated>(*event).token);
    }
  }
  return answer;
}

void show_pipeline(Fleet& fleet, const std::vector<NodeCaps>& caps) {
  heading("5. Run a small transformer on three ranks, and in one process");
  const SeededModel seeded{.layers = 10};
  const TempDir folder;
  seeded.write(folder / "seeded.gguf");
  const TensorSource model(read_gguf_index(folder / "seeded.gguf"));
  const Request request{.prompt = {3, 14, 15, 92, 65, 35, 89, 79},
                        .max_tokens = 16,
                        .sampling = {.temperature = 0.8F, .seed = 7},
                        .wants_prompt_logits = true};
  const Workload workload{.context = 64, .prompt_tokens = 8, .reply_tokens = 16, .logit_rows = 8};

  Cluster cluster = fleet.cluster();
  for (int block = 0; block < world_size; ++block) {
    cluster.nodes[block].layers =
        even_share(seeded.layers, rank_of_block(block, world_size), world_size);
    cluster.nodes[block].device = "cpu";
  }
  const Plan three_ranks =
      fitted(plan(cluster, caps, price_model(model.index(), cluster), workload));
  print(plan_table(three_ranks));
  fleet.open_model(model);
  const Generation split = answer_through(Pipeline(fleet, three_ranks, workload), request);
  const BlockSpec whole{
      .layers = {0, seeded.layers}, .workload = workload, .threads = fleet.threads(0)};
  const Generation alone = answer_alone(model, whole, request);
  print(fmt::format("\nthree ranks: {}\none process: {}\n", fmt::join(split.reply, " "),
                    fmt::join(alone.reply, " ")));
  if (split != alone) throw Error("the three ranks' logits or tokens differ from one process's");
  print(fmt::format("The tokens are equal, and all {} logits are bit-identical.\n",
                    split.prompt_logits.size()));
}

void demo_command(const std::string& manifest) {
  const TensorIndex index = manifest.empty() ? glm_flash_shaped_index() : read_index(manifest);
  Network network(ClusterKey::load_or_create());
  std::list<LocalWorker> workers;
  std::vector<Address> addresses;
  Cluster cluster;
  for (int i = 0; i < world_size; ++i) {
    addresses.push_back(
        workers.emplace_back(fleet_options().worker_program, Address{"127.0.0.1"}).address());
    cluster.nodes.push_back({addresses.back()});
  }
  print("== 1. Probe three local workers ==\n\n");
  Fleet fleet(network, cluster);
  const std::vector<NodeCaps> caps = ClusterProbe(fleet).measure();
  print(caps_table(addresses, caps));
  show_planning(cluster, caps, index);
  show_pipeline(fleet, caps);
}

}  // namespace

void add_demo(CLI::App& app) {
  auto [command, manifest] =
      add_command(app, "demo", "Probe, plan, retire and run on three local nodes", demo_command);
  command.add_option("--manifest", manifest, "TSV or GGUF to plan instead of the built-in index");
}

}  // namespace baton::cli
