#include "tests/recovery/rig.hpp"

#include <fmt/ranges.h>

#include <regex>
#include <thread>

#include "base/random_id.hpp"
#include "base/text.hpp"
#include "runtime/kernels/kernel_set.hpp"
#include "runtime/model/seeded_model.hpp"
#include "tests/recovery/traffic.hpp"

namespace baton::testing {
namespace {

using nlohmann::json;

constexpr std::string_view measurements_file = "cache/baton/measurements.json";

// Bound but not listening: a worker may take it, and nothing that asks for any free port gets it.
struct ReservedPort {
  ReservedPort() {
    sockaddr_in here = loopback(0);
    socklen_t size = sizeof here;
    auto* generic = reinterpret_cast<sockaddr*>(&here);
    BATON_ASSERT(::bind(socket.get(), generic, size) == 0);
    const int yes = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    ::getsockname(socket.get(), generic, &size);
    address = {"127.0.0.1", ntohs(here.sin_port)};
  }

  Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  Address address;
};

// Rounding to a narrow type turns a change in the last bit into a change of text. Only baton's own
// kernels never make one.
const char* exact_or_f32(const char* narrow_type) {
  return chosen_kernel_set() != nullptr ? narrow_type : "f32";
}

void write_cluster(const User& user, const Layout& layout, std::optional<Bytes> max_ram) {
  std::string common = "device = 'cpu'\nthreads = 1\n";
  if (max_ram) common += fmt::format("max_ram_gb = {}\n", 1.0 * *max_ram / gigabyte);
  std::vector<std::pair<Address, std::string>> nodes;
  for (const int node : {0, 1, 2}) {
    nodes.emplace_back(address_of(node),
                       fmt::format("{}layers = '{}:{}'", common, 2 * node, 2 * node + 2));
  }
  if (layout.standby_for) {
    nodes.emplace_back(address_of(3), fmt::format("{}role = 'standby'\nstandby_for = '{}'", common,
                                                  name_of(*layout.standby_for)));
  }
  user.write_cluster(
      fmt::format("model = '{}'\nfailure_timeout_secs = {}\n[placement]\npolicy = 'ram_balanced'\n"
                  "objective = {{streams = {}, kv_dtype = '{}'}}",
                  model_file().string(), layout.failure_timeout, streams, exact_or_f32("f16")),
      nodes);
}

// Local workers are measured once for all. This gives their figures to each address, or pair.
std::string for_every_address(const std::string& measurements) {
  json all = json::parse(measurements);
  const std::regex local("local on ");
  for (const char* table : {"nodes", "links"}) {
    const json measured = all.at(table);
    for (int pair = 0; pair < most_nodes * most_nodes; ++pair) {
      for (const auto& entry : measured.items()) {
        std::string key = entry.key();
        for (const int node : {pair / most_nodes, pair % most_nodes}) {
          key = std::regex_replace(key, local, name_of(node) + " on ",
                                   std::regex_constants::format_first_only);
        }
        all[table][key] = entry.value();
      }
    }
  }
  return all.dump();
}

Job job_with(int prompt_tokens, int length, int seed) {
  Job job{.length = length, .temperature = seed % 2 == 0 ? 0.0 : 1.0, .seed = seed};
  for (int i = 0; i < prompt_tokens; ++i) job.prompt.push_back((i * i + 37 * seed + 1) % 311);
  return job;
}

// What an undisturbed cluster of local workers gives.
struct Reference {
  Reference() {
    const User user;
    write_cluster(user, {}, std::nullopt);
    const json stage = json::parse(user.output_of({"plan", "--json"})).at("stages").back();
    stage_bytes = stage.at("resident_bytes");
    layer_bytes =
        (stage.at("weight_bytes").get<Bytes>() + stage.at("cache_bytes").get<Bytes>()) / 2;
    measurements = for_every_address(read_file(user.dir() / measurements_file, gigabyte));
    const auto run = [&](Job job) {
      job.text = trim(user.output_of(job.run_arguments()));
      return job;
    };
    for (int i = 0; i < streams; ++i) jobs.at(i) = run(job_with(20 + i, 100, i));
    long_job = run(job_with(400, 400, streams + 1));
  }

  std::optional<Bytes> max_ram(Room room) const {
    if (room == Room::plenty) return std::nullopt;
    return stage_bytes + (room == Room::a_third ? layer_bytes / 2 : 7 * layer_bytes / 2);
  }

  Bytes stage_bytes = 0;
  Bytes layer_bytes = 0;
  std::string measurements;
  std::array<Job, streams> jobs;
  Job long_job;
};

const Reference& reference() {
  static const Reference once;
  return once;
}

std::vector<std::string> logged(const std::filesystem::path& file,
                                std::vector<std::string> command) {
  command.insert(command.begin(), {"/bin/sh", "-c", R"(exec "$@" 2>>"$0")", file});
  return command;
}

}  // namespace

const std::filesystem::path& model_file() {
  static const TempDir dir;
  static const std::filesystem::path file = [] {
    SeededModel{.width = 64,
                .heads = 2,
                .kv_heads = 1,
                .inner_width = 128,
                .type = TensorType::parse(exact_or_f32("q8_0"))}
        .write(dir / "model.gguf");
    return dir / "model.gguf";
  }();
  return file;
}

const Address& address_of(int node) {
  static const std::array<ReservedPort, most_nodes> ports;
  return ports.at(node).address;
}

std::vector<std::string> Job::run_arguments() const {
  return {"run", fmt::format("--tokens={}", fmt::join(prompt, ",")), fmt::format("-n{}", length),
          fmt::format("--temp={}", temperature), fmt::format("--seed={}", seed)};
}

const std::array<Job, streams>& jobs() { return reference().jobs; }
const Job& long_job() { return reference().long_job; }

void wait_until(const std::string& what, const std::function<bool()>& holds) {
  for (const Instant deadline = after(patience / 4); !holds();) {
    if (Clock::now() > deadline) FAIL("gave up waiting for ", what);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Daemon::Daemon(const User& user, const std::vector<std::string>& arguments)
    : log_file(user.dir().write(
          fmt::format("{:x}.log", random_id()),
          fmt::format("$ baton {:.60}\n", fmt::to_string(fmt::join(arguments, " "))))),
      process(logged(log_file, user.command(arguments))) {}

int Daemon::count(std::string_view words) const {
  const std::string text = log();
  int found = 0;
  for (auto at = text.find(words); at != std::string::npos; at = text.find(words, at + 1)) ++found;
  return found;
}

void Daemon::wait_for(const std::string& words, int times) const {
  wait_until(fmt::format("'{}'", words), [&] { return count(words) >= times; });
}

Rig::Rig(const Layout& layout) {
  user_.dir().write(measurements_file, reference().measurements);
  write_cluster(user_, layout, reference().max_ram(layout.room));
  for (int node = 0; node < (layout.standby_for ? 4 : 3); ++node) start_worker(node);
}

Rig::~Rig() {
  if (std::uncaught_exceptions() == 0) return;
  for (const Daemon& daemon : started_) MESSAGE(daemon.log());
}

ClusterKey Rig::key() const {
  return ClusterKey::load_or_create(user_.dir() / "config/baton/cluster.key");
}

bool Rig::forget_speeds_of(int node) const {
  json all = json::parse(read_file(user_.dir() / measurements_file, gigabyte));
  const auto forgotten = std::erase_if(
      all.at("nodes").get_ref<json::object_t&>(),
      [&](const auto& entry) { return entry.first.starts_with(name_of(node) + ' '); });
  user_.dir().write(measurements_file, all.dump());
  return forgotten > 0;
}

void Rig::start_worker(int node) {
  workers_.at(node) = &started_.emplace_back(
      user_, std::vector<std::string>{"worker", "--listen", name_of(node), "--threads", "1"});
  REQUIRE(worker(node).process.read_line(after(patience)));
}

void Rig::kill_worker(int node) {
  worker(node).signal(SIGKILL);
  worker(node).exit_code();
}

void Rig::start_server() {
  server_ =
      &started_.emplace_back(user_, std::vector<std::string>{"serve", "--listen", "127.0.0.1:0"});
  const std::string line = server_->process.read_line(after(patience)).value();
  api_ = Address::parse(line.substr(line.rfind(' ')));
}

void Rig::wait_until_serving() const {
  wait_until("a healthy server", [&] { return health(api_).status == 200; });
}

void Rig::serve() {
  start_server();
  wait_until_serving();
}

void Rig::stop_server(int signal) {
  server().signal(signal);
  server().exit_code();
}

json Rig::status() const { return json::parse(user_.output_of({"status", "--json"})); }

json Rig::status_of(int node) const {
  const json nodes = status().at("nodes");
  return *std::ranges::find_if(nodes,
                               [&](const json& one) { return one["addr"] == name_of(node); });
}

void Rig::wait_for_state(int node, const std::string& state) const {
  wait_until(fmt::format("{} to be {}", name_of(node), state),
             [&] { return status_of(node).at("state") == state; });
}

std::vector<int> Rig::route() const {
  std::vector<json> nodes = status().at("nodes");
  std::erase_if(nodes, [](const json& node) { return node.at("state") != "running"; });
  return nodes_in(nodes);
}

std::vector<int> nodes_in(const json& list) {
  std::vector<int> nodes;
  for (const json& entry : list) {
    for (int node = 0; node < most_nodes; ++node) {
      if (entry.at("addr") == name_of(node)) nodes.push_back(node);
    }
  }
  return nodes;
}

}  // namespace baton::testing
