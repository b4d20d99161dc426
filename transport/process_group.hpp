#pragma once

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "transport/device_library.hpp"
#include "transport/listener.hpp"
#include "transport/mailbox.hpp"

namespace baton {

// What a rank offers for collectives on device memory.
struct GpuOffer {
  int device = 0;                   // CUDA's number for it in this process
  std::string machine;              // equal for ranks on one machine
  bool may_cross_machines = false;  // NCCL's traffic is neither encrypted nor authenticated
};

struct GroupSpec {
  std::string id;                // the same on every rank, and never used for another group
  std::vector<Address> members;  // by rank
  int rank = 0;
  std::optional<Seconds> silence;  // after which a rank is lost; by default the network's timeout
  Seconds patience{3600};          // with a rank that lives, but does not take part
  std::optional<GpuOffer> gpu;
};

// Ranks that are all linked with each other: by a channel for collectives, and by a connection that
// tells a busy rank from a lost one. It must not outlive the network or the listener.
class ProcessGroup {
 public:
  // Returns once this rank's links are up, and throws LinkError if they are not. `listener` is the
  // one that members[rank] leads to. A stop fails every wait, now or later.
  ProcessGroup(Network& network, Listener& listener, GroupSpec spec, std::stop_token stop = {});
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup();

  // Over TCP.
  Collectives& host() { return *host_; }

  // Over NCCL. Null unless the network has that library, every rank offers a GPU of its own, and
  // they are on one machine or all allow more.
  DeviceCollectives* device() { return device_.get(); }

  // The ranks of one colour form a group, ordered by key and then by rank. Every rank calls this at
  // once. A negative colour gives null.
  std::unique_ptr<ProcessGroup> split(int colour, int key);

  // Frames pass beside the collectives, as on a Connection, from one rank to all the others. The
  // handler also hears of the first rank that is lost or leaves.
  void send_to_others(const Frame& frame);
  void subscribe(std::function<void(Arrival)> handler) { arrivals_.subscribe(std::move(handler)); }

 private:
  bool dials(int other) const;
  std::map<int, Channel> link_up();
  void hear(int from, Arrival arrival);
  void tell_others(const Frame& frame) noexcept;
  void join_devices();

  Network& network_;
  Listener& listener_;
  const GroupSpec spec_;
  const std::stop_token stop_;
  int splits_ = 0;
  GroupWatch watch_;
  Mailbox arrivals_{""};
  std::once_flag ended_;
  std::vector<std::atomic<bool>> has_left_;  // by rank
  std::map<int, Connection> connections_;
  std::unique_ptr<Collectives> host_;
  std::unique_ptr<DeviceCollectives> device_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace baton
