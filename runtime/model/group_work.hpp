#pragma once

#include <ggml-backend.h>

#include <exception>
#include <map>

#include "probe/backend.hpp"
#include "runtime/model/hyperparameters.hpp"
#include "transport/collectives.hpp"

namespace baton {

// What a member of a group does with the others in a step.
class GroupWork {
 public:
  // True if graphs have to be built again.
  bool set_partners(const Partners& partners);

  // Forgets the last graph's sums.
  void begin_graph() { on_device_.clear(); }

  // The sum of every member's `partial`. That of a layer is made on `device` if NCCL is there.
  ggml_tensor* sum(ggml_context* context, ggml_tensor* partial, const Backend* device);

  // After the scheduler's reset, and before it places the graph.
  void place_sums(ggml_backend_sched_t scheduler);

  // A node cannot throw, so this does, after the graph.
  void throw_any_failure();

  // From each member's logits for its own tokens. Only the leader gets any.
  std::span<const float> gather_logits(std::span<const float> own, const Hyperparameters& model,
                                       std::int64_t units);

 private:
  void add_up(Collectives* over, const ggml_tensor& partial);

  Partners partners_;
  std::map<ggml_tensor*, const Backend*> on_device_;
  std::exception_ptr failure_;
  std::vector<float> logits_;
  std::vector<float> arrival_;
};

}  // namespace baton
