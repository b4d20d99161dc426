#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "base/random_id.hpp"
#include "base/text.hpp"
#include "cli/chat.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "runtime/model/model_runner.hpp"
#include "runtime/pipeline/deployment.hpp"
#include "runtime/text/tokenizer.hpp"

namespace baton::cli {
namespace {

constexpr int usual_max_tokens = 128;

struct RunOptions {
  std::string cluster = default_cluster_file;
  bool refresh = false;
  std::optional<std::string> prompt;
  std::optional<std::string> tokens;
  std::optional<int> max_tokens;
  ChatSettings chat;
  Sampling sampling;
  std::optional<std::uint64_t> seed;
  std::string logits;
};

std::vector<Token> parse_tokens(std::string list) {
  std::ranges::replace(list, ' ', ',');
  std::vector<Token> tokens;
  for (const std::string_view field : split(trim(list), ',')) {
    if (field.empty()) continue;
    const auto token = parse_number<Token>(field);
    if (!token) throw InputError("--tokens: '{}' is not a token id", field);
    tokens.push_back(*token);
  }
  return tokens;
}

// Prints a reply as it comes: text if there is a tokenizer, else ids.
class ReplyPrinter {
 public:
  explicit ReplyPrinter(const std::optional<Tokenizer>& tokenizer) {
    if (tokenizer) detokenizer_.emplace(*tokenizer);
  }
  ReplyPrinter(const ReplyPrinter&) = delete;
  ReplyPrinter& operator=(const ReplyPrinter&) = delete;

  // An error message should start on a line of its own.
  ~ReplyPrinter() {
    if (count_ > 0 && finish_ == Finish::no) std::puts("");
    std::fflush(stdout);
  }

  void add(const Generated& generated) {
    finish_ = generated.finish;
    if (!generated.token) return;
    if (count_++ == 0) first_ = Clock::now();
    if (!detokenizer_) {
      print(fmt::format("{}{}", count_ > 1 ? " " : "", *generated.token));
    } else if (finish_ != Finish::end_of_text) {
      print(detokenizer_->push(*generated.token));
    }
    if (finish_ != Finish::no) print((detokenizer_ ? detokenizer_->finish() : "") + '\n');
  }

  void summarise(std::size_t prompt_tokens) const {
    if (finish_ == Finish::context_full) say("stopped early: the context is full");
    if (count_ < 2) return;
    say(fmt::format("{} prompt tokens in {}, then {} tokens at {:.1f} a second", prompt_tokens,
                    format_duration(first_ - start_), count_,
                    (count_ - 1) / Seconds(Clock::now() - first_).count()));
  }

 private:
  std::optional<Detokenizer> detokenizer_;
  Instant start_ = Clock::now();
  Instant first_;
  int count_ = 0;
  Finish finish_ = Finish::no;
};

void continue_prompt(const Cluster& cluster, const TensorSource& model, const Sampling& sampling,
                     const RunOptions& options) {
  Workload workload = workload_for(cluster, model.index());
  const std::int64_t vocabulary = check_model(model, workload);

  Request request{.max_tokens = options.max_tokens.value_or(usual_max_tokens),
                  .sampling = sampling,
                  .wants_prompt_logits = !options.logits.empty()};
  std::optional<Tokenizer> tokenizer;
  if (options.prompt) {
    request.prompt = tokenizer.emplace(model.index().metadata).encode(*options.prompt);
    request.ends_reply = [&](Token token) { return tokenizer->ends_generation(token); };
  } else {
    request.prompt = parse_tokens(*options.tokens);
  }
  request.validate(workload);
  check_tokens(request.prompt, vocabulary);

  std::ofstream logits;
  if (request.wants_prompt_logits) {
    workload.logit_rows = std::min(workload.micro_batch, static_cast<int>(request.prompt.size()));
    logits.open(options.logits, std::ios::app);  // what it holds stays until the cluster is up
    if (!logits) throw InputError("cannot write {}: {}", options.logits, system_error_text());
  }

  Network network(ClusterKey::load_or_create());
  Deployment deployment(network, cluster, model, workload, fleet_options(),
                        probe_options(options.refresh));
  say_running(deployment.plan());
  if (std::filesystem::is_regular_file(options.logits))
    std::filesystem::resize_file(options.logits, 0);
  ReplyPrinter printer(tokenizer);
  deployment.pipeline().scheduler().submit(request);
  while (const auto event = deployment.pipeline().next()) {
    if (const auto* row = std::get_if<LogitsRow>(&*event)) {
      logits << fmt::format("{}\n", fmt::join(row->values, " ")) << std::flush;
      if (!logits) throw Error("cannot write {}: {}", options.logits, system_error_text());
    } else {
      printer.add(std::get<Generated>(*event));
    }
  }
  printer.summarise(request.prompt.size());
}

void run_command(const RunOptions& options) {
  const Cluster cluster = start_cluster(options.cluster);
  const TensorSource model(read_index(model_file(cluster)));
  Sampling sampling = options.sampling;
  sampling.seed = options.seed.value_or(cluster.rng_seed.value_or(random_id()));
  if (options.prompt || options.tokens) return continue_prompt(cluster, model, sampling, options);
  if (!options.logits.empty()) throw InputError("--logits needs --prompt or --tokens");
  ChatSettings settings = options.chat;
  settings.max_tokens = options.max_tokens.value_or(max_context);
  settings.sampling = sampling;
  settings.serving.streams = 1;
  settings.serving.refresh = options.refresh;
  chat(cluster, model, settings);
}

}  // namespace

void add_run(CLI::App& app) {
  auto [command, options] =
      add_command(app, "run", "Continue a prompt through the cluster, or chat", run_command);
  command.option_defaults()->always_capture_default();
  command.add_option("cluster", options.cluster, "Cluster file");
  add_refresh_flag(command, options.refresh);
  auto* prompt = command.add_option("--prompt", options.prompt, "Text to continue");
  auto* tokens =
      command.add_option("--tokens", options.tokens, "Token ids to continue, as 1,2,3; prints ids")
          ->excludes(prompt);
  command.add_option("-n", options.max_tokens, "The most tokens to generate; 128 after a prompt");
  command.add_option("--temp", options.sampling.temperature, "Temperature; 0 is greedy");
  command.add_option("--top-k", options.sampling.top_k, "Sample among the k likeliest; 0 for all");
  command.add_option("--top-p", options.sampling.top_p, "Sample within this much probability");
  command.add_option("--min-p", options.sampling.min_p, "Drop tokens below this share of the best");
  command.add_option("--seed", options.seed, "For sampling; else the file's rng_seed, else random");
  command.add_option("--logits", options.logits, "File for a line of logits per prompt position");
  for (CLI::Option* for_chat :
       {command.add_option("--system", options.chat.system, "The chat's system message"),
        command.add_option("--draft", options.chat.serving.draft,
                           "A small model to guess with in chat"),
        command.add_flag("!--no-speculation", options.chat.serving.speculate,
                         "Never guess in chat")}) {
    for_chat->excludes(prompt)->excludes(tokens);
  }
}

}  // namespace baton::cli
