#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/blocking_queue.hpp"
#include "base/random_id.hpp"
#include "planner/cluster.hpp"
#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/local_worker.hpp"
#include "runtime/pipeline/node_events.hpp"
#include "runtime/weights/weight_server.hpp"

namespace baton {

struct FleetOptions {
  // The `baton` program that gives a worker to each loopback node where nothing listens.
  std::filesystem::path worker_program;
  std::filesystem::path cache_dir;  // for the hashes of the model's pieces; empty to keep none
  Progress progress;                // of what the workers import or receive
  bool tolerates_absence = false;   // it starts without the nodes that cannot be reached
  std::stop_token stop;             // fails any wait for an answer

  // Gets a line for each notable event, from any thread.
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// A coordinator's connections to the workers of a cluster. Nodes are numbered as in the cluster.
// Whatever goes wrong while it waits for answers is thrown as one error that names the node. Not
// thread-safe.
class Fleet {
 public:
  struct Member {
    std::unique_ptr<LocalWorker> process;
    std::unique_ptr<Connection> connection;
    Welcome welcome;
    bool has_checkpoint = false;
    std::uint64_t line = 0;  // tells its arrivals from an earlier connection's
  };

  // Greets every node that is not assumed, draining or retired. One that the cluster gives no
  // phase takes its worker's.
  Fleet(Network& network, Cluster cluster, FleetOptions options = {});

  Network& network() const { return network_; }
  const Cluster& cluster() const { return cluster_; }
  const FleetOptions& options() const { return options_; }
  const std::optional<ModelCopy>& model() const { return model_; }

  // The nodes that have a worker.
  std::vector<std::size_t> nodes() const;

  // Those that could not be reached at the start, and why.
  const std::map<std::size_t, std::string>& absences() const { return absences_; }

  std::string name(std::size_t node) const { return cluster_.nodes[node].address.text(); }
  const Welcome& welcome(std::size_t node) const { return members_.at(node).welcome; }
  bool started(std::size_t node) const { return members_.at(node).process != nullptr; }  // by us
  ModelLocation location_for(std::size_t node, const std::filesystem::path& model_file) const;

  // Has every worker open its copy of the model, and checks that it is this one. A worker that has
  // none is sent the tensors that it needs when it loads, for as long as the fleet is listened to.
  void open_model(const TensorSource& model) { open_model(ModelCopy(model)); }
  void open_model(ModelCopy ours);

  // Makes the workers this coordinator's, for as long as the fleet lasts. It follows open_model().
  void claim();
  void ask_to_claim(std::size_t node);

  // The node's setting, else its worker's, else an equal share of the cores it has with others.
  int threads(std::size_t node) const;

  // Throws InputError if the worker is a member already, under another address.
  void add(std::size_t node, Member member);
  Member remove(std::size_t node);  // an empty one if the node has none

  // A failure to send is heard later, as the loss of the node.
  void send(std::size_t node, const Message& message, std::uint32_t epoch = 0);

  // The next message or loss. Nothing at the deadline, or after wake().
  std::optional<NodeEvent> listen(Instant deadline);

  // Any thread may call this one.
  void wake() { inbox_.push({0, 0, Frame{}}); }

  // Waits for one `Reply` from each of `nodes`.
  template <typename Reply>
  std::map<std::size_t, Reply> gather(const std::vector<std::size_t>& nodes, Seconds timeout) {
    std::map<std::size_t, Reply> replies;
    for (auto& [node, message] : gather(nodes, Message(Reply{}).index(), timeout)) {
      replies.emplace(node, std::get<Reply>(std::move(message)));
    }
    return replies;
  }

 private:
  struct Incoming {
    std::size_t node;
    std::uint64_t line;  // 0 for a wake()
    Arrival arrival;
  };

  void connect();
  Member reach(const Address& address, std::future<Connection> call) const;
  void greet();
  void check_is_new(std::size_t node, const Welcome& welcome) const;
  std::map<std::size_t, Message> gather(const std::vector<std::size_t>& nodes, std::size_t kind,
                                        Seconds timeout);
  void send_weights(std::size_t node, std::string label);
  bool set_aside(const Received& received, Instant busy_until);

  Network& network_;
  Cluster cluster_;  // fixed once the workers have been greeted
  const FleetOptions options_;
  const std::uint64_t identity_ = random_id();
  std::optional<ModelCopy> model_;
  std::map<std::size_t, std::string> absences_;
  std::uint64_t lines_ = 0;
  BlockingQueue<Incoming> inbox_;
  std::stop_callback<std::function<void()>> on_stop_;
  std::map<std::size_t, Member> members_;
  std::optional<WeightServer> weight_server_;
};

}  // namespace baton
