#pragma once

#include <ggml.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/kernels/packing.hpp"

namespace baton {

inline constexpr int most_panel_tokens = 128;

// One panel of a matrix times some tokens.
struct PanelProduct {
  const std::byte* weights;
  std::size_t row_stride;  // 0 if the panel is packed
  int rows;
  std::int64_t width;
  const std::byte* inputs;  // slab by slab, and in each a record for every token
  int tokens;
  float* sums;  // the result: panel_rows for each token
};

// For weights of one type.
struct MatrixKernels {
  ggml_type type;
  Packing packing;
  std::size_t record_bytes;  // of a slab of one token's input

  void (*pack)(const std::byte* rows, std::int64_t width, std::byte* panel);
  void (*prepare)(const float* input, std::int64_t width, std::byte* records, std::size_t stride);
  void (*multiply)(const PanelProduct&);
};

inline constexpr int most_attention_rows = 96;

// A cache's positions are dealt out to strands, a stretch at a time. Each strand is attended to by
// itself, and they are joined in order. So threads can share one query, and change no bit.
inline constexpr int attention_strands = 16;
inline constexpr int stretch_positions = 512;
inline constexpr int strand_extras = 2;  // after a strand's sums: its top score and total weight

constexpr int strands_in(std::int64_t positions) {
  return static_cast<int>(
      std::min<std::int64_t>(attention_strands, (positions - 1) / stretch_positions + 1));
}

// Queries that share their keys and values.
struct AttentionTask {
  struct Row {
    const float* query;
    const ggml_fp16_t* mask;  // 0 for each key that it sees
    const float* sink;        // or null
    float* result;
  };
  struct Cache {
    const std::byte* data;
    std::size_t stride;
    int length;
  };

  std::span<const Row> rows;
  ggml_type type;
  Cache keys;
  Cache values;
  int positions;
  float scale;
  bool is_scattered;          // all rows have one mask, and the keys that it shows are gathered
  std::optional<int> strand;  // the only one to attend to; results are then for join_strands()
};

struct WeightedRow {
  const float* values;
  float weight;
};

inline constexpr int most_delta_length = 256;
inline constexpr int most_delta_taps = 8;

// One value head of a DeltaRule, through some tokens.
struct DeltaHead {
  // Something for each token.
  struct Series {
    float* data;
    std::size_t stride;  // in values

    float* operator[](std::int64_t token) const { return data + token * stride; }
  };
  struct Convolved {
    Series earlier;
    Series inputs;
    const float* taps;  // channel by channel
  };

  int length;  // a multiple of 16
  int taps;
  int tokens;
  float epsilon;
  bool decays_by_channel;
  Convolved queries;
  Convolved keys;
  Convolved values;
  Series decays;
  Series rates;
  Series outputs;
  const float* before;  // the state, with a row for each of the value's channels
  float* after;         // which may be the same memory
};

// The kernels for one instruction set. A result's bits depend on its own inputs alone: not on the
// other tokens of a call, the thread, whether weights are packed, or the instruction set.
struct KernelSet {
  std::string_view name;
  std::vector<MatrixKernels> matrices;
  bool (*takes_cache)(ggml_type type);
  void (*attend)(const AttentionTask&);
  void (*join_strands)(const float* strands, int count, const float* sink, std::span<float> result);
  void (*recur)(const DeltaHead&);
  void (*add_rows)(std::span<const WeightedRow> rows, std::int64_t length, float* sums);

  // Divides a row by its root mean square, and multiplies it by `gains` unless that is null.
  void (*normalise)(std::span<const float> row, float epsilon, const float* gains, float* result);
};

// Null if ggml must multiply such a matrix, as it must if `set` is null.
const MatrixKernels* kernels_for(const KernelSet* set, ggml_type type, std::int64_t width);

// Those that this CPU can run, the fastest first.
std::span<const KernelSet> kernel_sets();

// The one that $BATON_KERNELS names, or else the fastest. Null if there is none or it says "ggml".
// Throws InputError for any other name.
const KernelSet* chosen_kernel_set();

}  // namespace baton
