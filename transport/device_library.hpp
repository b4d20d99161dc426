#pragma once

#include <memory>
#include <string>

#include "transport/collectives.hpp"
#include "transport/group_watch.hpp"

namespace baton {

// Makes collectives on GPUs. It stands apart so that a program without NCCL needs none of CUDA.
class DeviceLibrary {
 public:
  virtual ~DeviceLibrary() = default;

  // The same in every process that sees this GPU, and for no other. Throws Error.
  virtual std::string identity(int device) const = 0;

  // Every rank of `host` calls this at once. The result must not outlive `watch`. Unless this or a
  // later group `may_cross_machines`, the library listens on loopback only.
  virtual std::unique_ptr<DeviceCollectives> join(int device, Collectives& host, GroupWatch& watch,
                                                  bool may_cross_machines) const = 0;
};

// In the library baton::nccl, which is built where CUDA's toolkit and NCCL are found.
std::shared_ptr<const DeviceLibrary> nccl_library();

}  // namespace baton
