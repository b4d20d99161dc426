#pragma once

#include <array>
#include <span>
#include <vector>

#include "planner/cache_shape.hpp"
#include "probe/backend.hpp"
#include "runtime/kernels/delta_rule.hpp"

namespace baton {

// What is needed to run a layer's recurrence outside a step.
struct Recurrence {
  DeltaRule rule;
  const Backend* backend = nullptr;
  ggml_gallocr_t scratch = nullptr;
};

// One stream's state in one gated delta layer. The recurrence cannot be undone, so besides the
// current state there are two checkpoints, and a ring of its inputs since the older. A run may
// start at any position from that checkpoint to the end of the inputs, by replaying them.
//
// The newer checkpoint is set by each rollback, so speculation replays each token that it keeps
// once for rollbacks and once to move the older one. Without rollbacks it is a copy of the current
// state that becomes the older in time, and decoding replays nothing.
class RecurrentState {
 public:
  static constexpr int tensors = recurrent_states + 1;

  // Only declares the tensors, whose memory must start as zeros.
  RecurrentState(ggml_context& context, const Recurrence& recurrence);

  static int row_of(int position) { return (position + recurrent_rows) % recurrent_rows; }

  // Readies the current state for a run, and counts the run as done. One that starts out of reach
  // computes on whatever is there, and leaves alone all that a later run may go back to.
  void begin_run(int position, int count);

  // Adds that run to a graph, and gives its outputs in one or two parts. `rows` lists row_of() its
  // positions, from recurrent_lead before the first. `inputs.earlier` is not read.
  std::vector<ggml_tensor*> run(ggml_context* context, ggml_cgraph& graph,
                                const DeltaRule::Inputs& inputs, ggml_tensor* rows) const;

  // A run may start from first() to last(), if that is a range.
  int first() const { return is_lost() ? end_ + 1 : oldest().position; }
  int last() const { return end_; }

  void copy_prefix(const RecurrentState& source, int count);

  // The inputs of the positions that it has, after the older checkpoint if that is in (begin, end].
  std::vector<std::byte> save(int begin, int end) const;

  // Throws Error, and changes nothing, if the bytes are not what save() could give.
  void restore(int begin, int end, std::span<const std::byte> bytes);

  Bytes bytes() const;
  Bytes bytes_per_token() const { return ring_->nb[1]; }

 private:
  static constexpr int nowhere = -1;

  struct State {
    ggml_tensor* matrices = nullptr;
    int position = nowhere;
  };

  const State& oldest() const { return states_[0]; }
  State& oldest() { return states_[0]; }
  State& recent() { return states_[1]; }
  State& current() { return states_[2]; }
  bool is_lost() const { return oldest().position == nowhere; }

  void cut_at(int position);
  void make_room(int end);
  State& latest_until(int position);
  void bring(State& state, int position);
  void replay(State& state, int count);
  DeltaRule::Inputs split(ggml_context* context, ggml_tensor* earlier, ggml_tensor* rows) const;
  template <typename Copy, typename Byte>
  void move_rows(Copy copy, int begin, int end, Byte* packed) const;

  const Recurrence& recurrence_;
  std::array<State, recurrent_states> states_;
  ggml_tensor* ring_;
  int end_ = 0;  // of the inputs; no state is beyond it
};

}  // namespace baton
