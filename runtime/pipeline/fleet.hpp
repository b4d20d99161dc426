#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/blocking_queue.hpp"
#include "planner/cluster.hpp"
#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/local_worker.hpp"
#include "runtime/pipeline/messages.hpp"
#include "transport/network.hpp"

namespace baton {

struct FleetOptions {
  // The `baton` program that gives a worker to each loopback node where nothing listens.
  std::filesystem::path worker_program;
  Progress progress;  // of the workers' own downloads
};

// A coordinator's connections to the workers of a cluster. Nodes are numbered as in the cluster.
// Whatever goes wrong with any of them is thrown as one error that names it. Not thread-safe.
class Fleet {
 public:
  // Greets every node that is neither assumed nor draining.
  Fleet(Network& network, Cluster cluster, FleetOptions options = {});

  const Cluster& cluster() const { return cluster_; }

  // The nodes that have a worker.
  std::vector<std::size_t> nodes() const;

  std::string name(std::size_t node) const { return cluster_.nodes[node].address.text(); }
  const Welcome& welcome(std::size_t node) const { return members_.at(node).welcome; }
  bool started(std::size_t node) const { return members_.at(node).process != nullptr; }  // by us
  ModelLocation location_for(std::size_t node, const std::filesystem::path& model_file) const;

  // Has every worker open its copy of the model, and checks that it is this one.
  void open_model(const TensorSource& model);

  // The node's setting, else its worker's, else an equal share of the cores it has with others.
  int threads(std::size_t node) const;

  // Lets go of every node but these.
  void keep_only(const std::vector<std::size_t>& nodes);

  void send(std::size_t node, const Message& message, std::uint32_t epoch = 0);

  struct Received {
    std::size_t node;
    std::uint32_t epoch;
    Message message;
  };
  std::optional<Received> receive(Instant deadline);

  // Makes a receive(), now or next, return nothing. Any thread may call this one.
  void wake() { inbox_.push({nobody, Frame{}}); }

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
  static constexpr std::size_t nobody = -1;

  struct Member {
    std::unique_ptr<LocalWorker> process;
    Connection connection;
    Welcome welcome;
  };

  void connect(Network& network);
  Member reach(Network& network, const Address& address, std::future<Connection> call) const;
  void greet();
  std::map<std::size_t, Message> gather(const std::vector<std::size_t>& nodes, std::size_t kind,
                                        Seconds timeout);
  static LinkError explain(const Member& member, const LinkError& loss);
  std::optional<Received> next_message(Instant deadline);
  [[noreturn]] void fail(std::size_t node, const Failure& failure);

  Cluster cluster_;
  FleetOptions options_;
  BlockingQueue<std::pair<std::size_t, Arrival>> inbox_;
  std::map<std::size_t, Member> members_;
};

}  // namespace baton
