#include "runtime/model/recurrent_state.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "planner/ggml_log.hpp"

namespace baton {
namespace {

using Tensor = ggml_tensor*;

constexpr int positions_held = recurrent_rows - recurrent_lead;
constexpr int replayed_at_once = 32;  // bounds the scratch memory
constexpr std::size_t replay_tensors = 96;

// Opens what save() gives. A checkpoint and the rows that lead to it follow if `first` is not the
// span's begin, and then the rows from `first` to `last`.
struct SavedRange {
  std::int32_t first;
  std::int32_t last;
};

// Some positions' rows as one matrix, which is a copy if they wrap around the ring.
Tensor unwound(ggml_context* context, Tensor ring, int begin, int count) {
  const int first = RecurrentState::row_of(begin);
  const int straight = std::min(count, recurrent_rows - first);
  Tensor rows = some_rows(context, ring, first, straight);
  if (straight == count) return rows;
  return ggml_concat(context, rows, some_rows(context, ring, 0, count - straight), 1);
}

}  // namespace

RecurrentState::RecurrentState(ggml_context& context, const Recurrence& recurrence)
    : recurrence_(recurrence) {
  const DeltaRule& rule = recurrence.rule;
  for (State& state : states_) {
    state.matrices = ggml_new_tensor_3d(&context, GGML_TYPE_F32, rule.head_length, rule.head_length,
                                        rule.value_heads);
  }
  ring_ =
      ggml_new_tensor_2d(&context, GGML_TYPE_F32,
                         rule.channels() + rule.decay_width() + rule.value_heads, recurrent_rows);
  oldest().position = 0;
}

// Forgets all that follows the position.
void RecurrentState::cut_at(int position) {
  end_ = std::min(end_, position);
  for (State& state : states_) {
    if (state.position > position) state.position = nowhere;
  }
  if (position > 0) return;
  oldest().position = 0;
  ggml_backend_tensor_memset(oldest().matrices, 0, 0, ggml_nbytes(oldest().matrices));
  ggml_backend_tensor_memset(ring_, 0, row_of(-recurrent_lead) * bytes_per_token(),
                             recurrent_lead * bytes_per_token());
}

RecurrentState::State& RecurrentState::latest_until(int position) {
  return *std::ranges::max_element(states_, {}, [&](const State& state) {
    return state.position <= position ? state.position : nowhere;
  });
}

// Moves the older checkpoint on, if the ring could not hold the inputs from it to `end`.
void RecurrentState::make_room(int end) {
  if (is_lost() || end - oldest().position <= positions_held) return;
  const int limit = end - rollback_reach;
  const int ready = latest_until(limit).position;
  if (limit <= end_) {
    bring(oldest(), end - ready <= positions_held ? ready : limit);
  } else {
    for (State& state : states_) state.position = nowhere;
  }
}

void RecurrentState::bring(State& state, int position) {
  const State& source = latest_until(position);
  if (state.position != source.position) {
    ggml_backend_tensor_copy(source.matrices, state.matrices);
    state.position = source.position;
  }
  while (state.position < position)
    replay(state, std::min(replayed_at_once, position - state.position));
}

DeltaRule::Inputs RecurrentState::split(ggml_context* context, Tensor earlier, Tensor rows) const {
  const DeltaRule& rule = recurrence_.rule;
  return {some_columns(context, earlier, 0, rule.channels()),
          some_columns(context, rows, 0, rule.channels()),
          some_columns(context, rows, rule.channels(), rule.decay_width()),
          some_columns(context, rows, rule.channels() + rule.decay_width(), rule.value_heads)};
}

void RecurrentState::replay(State& state, int count) {
  const ggml_context_ptr owner = new_tensor_context(replay_tensors);
  ggml_context* context = owner.get();
  ggml_cgraph* graph = ggml_new_graph_custom(context, replay_tensors, false);
  const auto lead = static_cast<int>(recurrence_.rule.taps.front()->ne[0] - 1);
  const DeltaRule::Inputs inputs =
      split(context, unwound(context, ring_, state.position - lead, lead),
            unwound(context, ring_, state.position, count));
  recurrence_.rule.advance(context, *graph, recurrence_.backend->kernels(), inputs, state.matrices,
                           state.matrices);

  ggml_backend_t backend = recurrence_.backend->get();
  for (int node = 0; node < ggml_graph_n_nodes(graph); ++node) {
    Tensor step = ggml_graph_node(graph, node);
    if (!ggml_backend_supports_op(backend, step))
      throw Error("{} cannot compute {}", recurrence_.backend->device().name, ggml_op_desc(step));
  }
  if (!ggml_gallocr_alloc_graph(recurrence_.scratch, graph) ||
      ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) {
    throw Error("cannot replay a recurrent layer: {}", take_ggml_error());
  }
  state.position += count;
}

void RecurrentState::begin_run(int position, int count) {
  cut_at(position);
  if (is_lost() || position > end_) {
    current().position = nowhere;
    make_room(position + count);
    if (count > rollback_reach) oldest().position = recent().position = nowhere;
    return;
  }
  if (current().position != position) {
    if (position > oldest().position) bring(recent(), position);
    bring(current(), position);
  }
  if (count > rollback_reach) {
    oldest().position = position + count - rollback_reach;  // run() writes it on the way
  } else {
    make_room(position + count);
    if (recent().position <= oldest().position && position >= oldest().position + rollback_reach)
      bring(recent(), position);
  }
  if (recent().position < oldest().position) recent().position = nowhere;
  end_ = current().position = position + count;
}

// Nodes run in the order they are added, which puts each write after the reads that it would spoil.
std::vector<Tensor> RecurrentState::run(ggml_context* context, ggml_cgraph& graph,
                                        const DeltaRule::Inputs& inputs, Tensor rows) const {
  const DeltaRule& rule = recurrence_.rule;
  const std::int64_t lead = rule.taps.front()->ne[0] - 1;
  const auto rows_from = [&](std::int64_t first, std::int64_t count) {
    return some_columns(context, rows, recurrent_lead + first, count);
  };
  std::vector<Tensor> outputs;
  const auto advance = [&](std::int64_t first, std::int64_t count, Tensor from, Tensor to) {
    const std::int64_t kept = std::min<std::int64_t>(count, rollback_reach);
    const DeltaRule::Inputs stored =
        split(context, ggml_get_rows(context, ring_, rows_from(first - lead, lead)), ring_);
    const DeltaRule::Inputs own{stored.earlier, some_rows(context, inputs.mixed, first, count),
                                some_rows(context, inputs.decays, first, count),
                                some_rows(context, inputs.rates, first, count)};
    outputs.push_back(rule.advance(context, graph, recurrence_.backend->kernels(), own, from, to));
    Tensor places = rows_from(first + count - kept, kept);
    for (const auto& [into, all] : {std::pair(stored.mixed, own.mixed),
                                    {stored.decays, own.decays},
                                    {stored.rates, own.rates}}) {
      ggml_build_forward_expand(
          &graph,
          ggml_set_rows(context, into, some_rows(context, all, count - kept, kept), places));
    }
  };
  const std::int64_t count = inputs.mixed->ne[1];
  Tensor state = states_.back().matrices;
  if (count > rollback_reach) {
    advance(0, count - rollback_reach, state, oldest().matrices);
    advance(count - rollback_reach, rollback_reach, oldest().matrices, state);
  } else {
    advance(0, count, state, state);
  }
  return outputs;
}

void RecurrentState::copy_prefix(const RecurrentState& source, int count) {
  if (&source != this) {
    for (std::size_t i = 0; i < states_.size(); ++i) {
      ggml_backend_tensor_copy(source.states_[i].matrices, states_[i].matrices);
      states_[i].position = source.states_[i].position;
    }
    ggml_backend_tensor_copy(source.ring_, ring_);
    end_ = source.end_;
  }
  cut_at(count);
}

// `copy` is ggml's get or set.
template <typename Copy, typename Byte>
void RecurrentState::move_rows(Copy copy, int begin, int end, Byte* packed) const {
  while (begin < end) {
    const int count = std::min(end - begin, recurrent_rows - row_of(begin));
    copy(ring_, packed, row_of(begin) * bytes_per_token(), count * bytes_per_token());
    packed += count * bytes_per_token();
    begin += count;
  }
}

std::vector<std::byte> RecurrentState::save(int begin, int end) const {
  const SavedRange range{std::max(begin, first()), std::min(end, last())};
  if (range.first > range.last) return {};
  const Bytes state_bytes = range.first > begin ? ggml_nbytes(oldest().matrices) : 0;
  const int from = range.first - (state_bytes > 0 ? recurrent_lead : 0);
  std::vector<std::byte> bytes(sizeof range + state_bytes +
                               (range.last - from) * bytes_per_token());
  std::memcpy(bytes.data(), &range, sizeof range);
  std::byte* state = bytes.data() + sizeof range;
  ggml_backend_tensor_get(oldest().matrices, state, 0, state_bytes);
  move_rows(ggml_backend_tensor_get, from, range.last, state + state_bytes);
  return bytes;
}

void RecurrentState::restore(int begin, int end, std::span<const std::byte> bytes) {
  if (bytes.empty()) return cut_at(begin);
  SavedRange range{nowhere, nowhere};
  if (bytes.size() >= sizeof range) std::memcpy(&range, bytes.data(), sizeof range);
  const Bytes state_bytes = ggml_nbytes(oldest().matrices);
  const Bytes checkpoint_bytes =
      range.first > begin ? state_bytes + recurrent_lead * bytes_per_token() : 0;
  if (range.first < begin || range.last < range.first || range.last > end ||
      bytes.size() !=
          sizeof range + checkpoint_bytes + (range.last - range.first) * bytes_per_token()) {
    throw Error("{} bytes are not this recurrent layer's positions {}:{}", bytes.size(), begin,
                end);
  }
  const std::byte* packed = bytes.data() + sizeof range;
  cut_at(begin);
  if (checkpoint_bytes > 0) {
    recent().position = current().position = nowhere;
    end_ = oldest().position = range.first;
    ggml_backend_tensor_set(oldest().matrices, packed, 0, state_bytes);
    move_rows(ggml_backend_tensor_set, end_ - recurrent_lead, end_, packed + state_bytes);
    packed += checkpoint_bytes;
  }
  if (is_lost() || end_ != range.first) return;
  while (end_ < range.last) {
    const int count = std::min(rollback_reach, range.last - end_);
    make_room(end_ + count);
    move_rows(ggml_backend_tensor_set, end_, end_ + count, packed);
    packed += count * bytes_per_token();
    end_ += count;
  }
}

Bytes RecurrentState::bytes() const {
  return states_.size() * ggml_nbytes(oldest().matrices) + ggml_nbytes(ring_);
}

}  // namespace baton
