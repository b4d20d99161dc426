#pragma once

#include <list>
#include <thread>

#include "runtime/pipeline/cluster_probe.hpp"

namespace baton {

// Calls absent nodes in the background until they answer, checks their model, and measures those
// that are new. It wakes the fleet when one is ready to be claimed.
class Recruiter {
 public:
  struct Recruit {
    std::size_t node = 0;
    Fleet::Member member;
    int threads = 1;
    std::optional<NodeCaps> measured;
  };

  // New nodes are timed on `kernels`; without any, they are not measured.
  Recruiter(Fleet& fleet, ClusterProbeOptions probing, std::optional<std::vector<Kernel>> kernels);

  // `process` is the node's local worker, which is started again if it has ended.
  void seek(std::size_t node, Seconds delay, std::unique_ptr<LocalWorker> process);
  void give_up(std::size_t node);

  std::optional<Recruit> take();

 private:
  struct Known {
    Welcome welcome;
    int threads = 1;
    bool is_ours = false;  // a local worker
  };
  struct Search {
    std::size_t node;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  Recruit approach(std::size_t node, const std::optional<Known>& known,
                   const std::stop_token& stop) const;

  Fleet& fleet_;  // other threads only read what it never changes, and wake it
  const ClusterProbeOptions probing_;
  const std::optional<std::vector<Kernel>> kernels_;
  std::map<std::size_t, Known> known_;
  BlockingQueue<std::pair<std::stop_token, Recruit>> found_;
  std::list<Search> searches_;
};

}  // namespace baton
