#pragma once

// Clusters of real `baton` processes on loopback.

#include <nlohmann/json.hpp>

#include <array>
#include <csignal>
#include <functional>
#include <list>

#include "tests/cli/program.hpp"
#include "transport/cluster_key.hpp"

namespace baton::testing {

inline constexpr int most_nodes = 4;
inline constexpr int streams = 4;

// Every cluster runs the same model at the same addresses, so that they are measured once.
const std::filesystem::path& model_file();
const Address& address_of(int node);
inline std::string name_of(int node) { return address_of(node).text(); }

// A request, and what an undisturbed `baton run` makes of it: alone, and without speculation.
struct Job {
  std::vector<int> prompt;
  int length = 0;
  double temperature = 0;
  int seed = 0;
  std::string text;

  std::vector<std::string> run_arguments() const;
};

// One for each stream, greedy and seeded in turn.
const std::array<Job, streams>& jobs();

// Its prompt takes several steps.
const Job& long_job();

void wait_until(const std::string& what, const std::function<bool()>& holds);

// A `baton` command in the background, whose standard error can be read while it runs.
class Daemon {
 public:
  Daemon(const User& user, const std::vector<std::string>& arguments);

  void signal(int number) const { ::kill(process.pid(), number); }
  std::string log() const { return read_file(log_file, gigabyte); }
  int count(std::string_view words) const;
  void wait_for(const std::string& words, int times = 1) const;
  int exit_code() { return process.wait(after(patience)).value().code; }

  const std::filesystem::path log_file;
  Subprocess process;
};

// How much of the model a node has memory for.
enum class Room {
  plenty,
  one_block,  // any share that two nodes need, but not beside the one that it has
  a_third,
};

struct Layout {
  std::optional<int> standby_for;  // adds node 3
  Room room = Room::plenty;
  double failure_timeout = 60;  // so that a busy machine causes no failure
};

// Nodes 0 to 2 are pinned to two layers each. A test that fails shows every log.
class Rig {
 public:
  // Starts the workers.
  explicit Rig(const Layout& layout = {});
  ~Rig();

  const User& user() const { return user_; }
  ClusterKey key() const;

  // Takes the node out of the measurements. False if it was not there.
  bool forget_speeds_of(int node) const;

  Daemon& worker(int node) { return *workers_.at(node); }
  void start_worker(int node);
  void kill_worker(int node);

  Daemon& server() { return *server_; }
  const Address& api() const { return api_; }
  void start_server();
  void wait_until_serving() const;
  void serve();  // both of those
  void stop_server(int signal);

  // From `baton status`, which a frozen worker holds up.
  nlohmann::json status() const;
  nlohmann::json status_of(int node) const;
  void wait_for_state(int node, const std::string& state) const;

  // The nodes that run a stage, in layer order.
  std::vector<int> route() const;

 private:
  User user_;
  std::list<Daemon> started_;
  std::array<Daemon*, most_nodes> workers_{};
  Daemon* server_ = nullptr;
  Address api_;
};

// The nodes of a plan's stages, or of any other list with an "addr" in each entry.
std::vector<int> nodes_in(const nlohmann::json& list);

}  // namespace baton::testing
