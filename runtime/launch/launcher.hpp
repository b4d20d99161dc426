#pragma once

#include <functional>
#include <mutex>

#include "planner/cluster.hpp"
#include "runtime/launch/bundle.hpp"
#include "transport/network.hpp"

namespace baton {

struct LaunchResult {
  std::size_t node = 0;
  std::string text;  // what was done, or why not
  bool failed = false;
};

// Starts and stops workers through ssh, on many nodes at once. It is for the `baton` program, which
// copies itself. One node's failure does not stop the others.
class Launcher {
 public:
  // `version` is what this program's --version prints.
  Launcher(const ClusterKey& key, std::string version);

  enum class Scope {
    all,         // also replaces a worker that an older baton started
    unanswering  // contacts no other by ssh, and gives no result for them
  };

  // For the nodes with `ssh` that may be used.
  std::vector<LaunchResult> start(const Cluster& cluster, Scope scope);

  // Only workers that start() started.
  static std::vector<LaunchResult> stop(const Cluster& cluster);

 private:
  std::optional<std::string> why_silent(const Address& address);
  std::string start_one(const Node& node, Scope scope);

  ClusterKey key_;
  std::string version_;
  Network network_;
  std::mutex mutex_;  // for these two, which are made when first needed
  std::optional<Bundle> bundle_;
  std::optional<std::string> tar_;
};

}  // namespace baton
