// Attention in F32, 64 keys at a time, with a running softmax. Blocks start at multiples of 64, and
// a hidden key adds exactly nothing, so a query's result does not depend on the others.

#include <bit>
#include <limits>
#include <numeric>

#include "runtime/kernels/simd/float_tile.hpp"
#include "runtime/kernels/simd/panel.hpp"
#include "runtime/kernels/simd/parts.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {
namespace {

constexpr int block_keys = 64;
constexpr int weight_sums = 16;  // partial ones, as many on every target
using KeySet = std::uint64_t;    // a bit for each key of a block
using Tile = FloatTile<lanes == 8 ? 2 : 4>;

template <typename Type>
struct FloatCache {
  using Key = Type;  // once transposed

  static HWY_INLINE Floats load(const std::byte* row, int at) {
    return Type::load(row + at * Type::size);
  }
};

struct Q80Cache {
  using Key = F32;

  static HWY_INLINE Floats load(const std::byte* row, int at) {
    const std::byte* block = row + (at >> 5) * 34;
    std::uint16_t scale = 0;
    std::memcpy(&scale, block, sizeof scale);
    const Ints quants = hn::PromoteTo(ints, load_narrow<std::int8_t>(block + 2 + (at & 31)));
    return hn::Mul(hn::ConvertTo(floats, quants),
                   from_halves(hn::Set(narrow<std::uint16_t>, scale)));
  }
};

// A block's keys as two packed panels: a lane is a key.
template <typename Type>
struct KeyTerms {
  HWY_INLINE Floats vector(int k, int v) const {
    return Type::load(data + v * lanes / panel_rows * panel_bytes +
                      (k * panel_rows + v * lanes % panel_rows) * Type::size);
  }
  HWY_INLINE void prefetch(int k) const { HWY_NAMESPACE::prefetch<1>(ahead + k * line_bytes); }

  const std::byte* data;
  std::size_t panel_bytes;
  const std::byte* ahead;
};

// A block's values where they lie: a lane is a dimension, and those past the last repeat it.
template <typename Cache>
struct ValueTerms {
  HWY_INLINE Floats vector(int k, int v) const {
    return Cache::load(rows[k], std::min(first + v * lanes, last));
  }
  HWY_INLINE void prefetch(int k) const { HWY_NAMESPACE::prefetch<1>(ahead + k * line_bytes); }

  const std::byte* const* rows;
  int first;
  int last;
  const std::byte* ahead;
};

KeySet shown_by(const ggml_fp16_t* mask, int count) {
  constexpr hn::ScalableTag<std::uint16_t> halves;
  constexpr int each = 2 * lanes;
  KeySet shown = 0;
  int at = 0;
  for (; at + each <= count; at += each) {
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(halves, hn::Eq(hn::LoadU(halves, mask + at), hn::Zero(halves)), bits.data());
    shown |= std::bit_cast<KeySet>(bits) << at;
  }
  for (; at < count; ++at) shown |= KeySet{mask[at] == 0} << at;
  return shown;
}

// Adds up one query's strands in its result, whose length is a multiple of 16.
class Joint {
 public:
  Joint() = default;
  Joint(const float* sink, std::span<float> result)
      : sums_(result),
        peak_(sink != nullptr ? *sink : std::numeric_limits<float>::lowest()),
        total_(sink != nullptr ? 1 : 0) {
    std::ranges::fill(sums_, 0.0F);
  }

  void add(const float* sums, float peak, float total) {
    if (total == 0) return;
    const float highest = std::max(peak_, peak);
    const Floats earlier = exponential(hn::Set(floats, std::exchange(peak_, highest) - highest));
    const Floats own = exponential(hn::Set(floats, peak - highest));
    total_ = total_ * hn::GetLane(earlier) + total * hn::GetLane(own);
    for (std::size_t at = 0; at < sums_.size(); at += lanes) {
      const Floats faded = hn::Mul(hn::LoadU(floats, &sums_[at]), earlier);
      hn::StoreU(hn::MulAdd(hn::LoadU(floats, sums + at), own, faded), floats, &sums_[at]);
    }
  }

  void finish() {
    const Floats inverse = hn::Set(floats, total_ != 0 ? 1 / total_ : 0);
    for (std::size_t at = 0; at < sums_.size(); at += lanes)
      hn::StoreU(hn::Mul(hn::LoadU(floats, &sums_[at]), inverse), floats, &sums_[at]);
  }

 private:
  std::span<float> sums_;
  float peak_ = 0;
  float total_ = 0;
};

class Attention {
 public:
  explicit Attention(const AttentionTask& task);

  void run();

 private:
  static int padded(int length) { return (length + block_keys - 1) / block_keys * block_keys; }

  void attend_to(int strand);
  template <typename Cache>
  void add_blocks();
  bool find_block();
  bool gather_block();
  void place(int key, int position);
  template <typename Cache>
  void transpose_keys();
  template <typename Cache>
  void add_block(int first, int count);
  void weigh(int row, float* scores);
  float total_of(int row) const { return std::accumulate(totals_[row], totals_[row + 1], 0.0F); }

  const AttentionTask& task_;
  int count_;
  int value_room_;
  Rows<float> queries_{};
  Rows<float> mixed_{};
  Rows<float> expanded_{};  // quantised keys on their way to a panel
  Rows<std::byte> panels_{};
  const std::byte* zeros_ = nullptr;

  std::array<const std::byte*, block_keys> keys_;
  std::array<const std::byte*, block_keys> values_;
  int depth_ = 0;            // the block's keys, up to the last that a row sees
  int next_ = 0;             // where the strand's next block starts
  int stride_ = block_keys;  // from this block to that one
  std::array<KeySet, most_attention_rows> shown_{};
  std::array<float, most_attention_rows> peaks_{};
  Rows<float> totals_{};
};

Attention::Attention(const AttentionTask& task)
    : task_(task),
      count_(static_cast<int>(task.rows.size())),
      value_room_(padded(task.values.length)) {
  struct alignas(line_bytes) Line {
    std::array<float, 16> values;
  };
  thread_local std::vector<Line> memory;
  const int key_room = padded(task.keys.length);
  const int zeros = std::max(key_room, value_room_);
  const std::size_t sums = count_ * (value_room_ + weight_sums);
  const std::size_t lines = (zeros + sums + (count_ + panel_rows + block_keys) * key_room) / 16;
  if (memory.size() < lines) memory.resize(lines);
  float* free = memory.front().values.data();
  std::fill_n(free, zeros, 0.0F);
  const auto take = [&](int rows, int length) {
    return Rows<float>{std::exchange(free, free + rows * length), length};
  };
  zeros_ = reinterpret_cast<const std::byte*>(take(1, zeros).data);
  mixed_ = take(count_, value_room_);
  totals_ = take(count_, weight_sums);
  queries_ = take(count_, key_room);
  expanded_ = take(panel_rows, key_room);
  panels_ = {reinterpret_cast<std::byte*>(free), word_row_bytes * key_room};

  for (int i = 0; i < count_; ++i) {
    const AttentionTask::Row& row = task.rows[i];
    for (int at = 0; at < task.keys.length; at += lanes) {
      const Floats query = hn::LoadN(floats, row.query + at, task.keys.length - at);
      hn::Store(hn::Mul(query, hn::Set(floats, task.scale)), floats, queries_[i] + at);
    }
  }
}

// A key that no row sees is -1, and reads as zeros: nothing that an earlier stream left can matter.
HWY_INLINE void Attention::place(int key, int position) {
  keys_[key] = position < 0 ? zeros_ : task_.keys.data + position * task_.keys.stride;
  values_[key] = position < 0 ? zeros_ : task_.values.data + position * task_.values.stride;
}

// The strand's next 64 positions of which some row sees any.
bool Attention::find_block() {
  for (KeySet any = 0; next_ < task_.positions;) {
    const bool ends_stretch = (next_ + block_keys) % stretch_positions == 0;
    stride_ = block_keys + (ends_stretch ? (attention_strands - 1) * stretch_positions : 0);
    const int first = std::exchange(next_, next_ + stride_);
    const int count = std::min(block_keys, task_.positions - first);
    for (int i = 0; i < count_; ++i) {
      const ggml_fp16_t* mask = task_.rows[i].mask;
      const bool repeats = i > 0 && mask == task_.rows[i - 1].mask;
      any |= shown_[i] = repeats ? shown_[i - 1] : shown_by(mask + first, count);
    }
    if (any == 0) continue;
    for (int i = 0; i < block_keys; ++i) place(i, first + i);
    for (KeySet none = ~any; none != 0; none &= none - 1) place(std::countr_zero(none), -1);
    depth_ = std::bit_width(any);
    return true;
  }
  return false;
}

// The next 64 positions that the rows see.
bool Attention::gather_block() {
  for (depth_ = 0; depth_ < block_keys && next_ < task_.positions;) {
    const int count = std::min(block_keys, task_.positions - next_);
    KeySet shown = shown_by(task_.rows.front().mask + next_, count);
    for (; shown != 0 && depth_ < block_keys; shown &= shown - 1)
      place(depth_++, next_ + std::countr_zero(shown));
    next_ += shown != 0 ? std::countr_zero(shown) : count;
  }
  for (int key = depth_; key < block_keys; ++key) place(key, -1);
  if (depth_ > 0) std::fill_n(shown_.begin(), count_, ~KeySet{0} >> (block_keys - depth_));
  return depth_ > 0;
}

template <typename Cache>
void Attention::transpose_keys() {
  const int count = task_.keys.length * Cache::Key::size / 4;
  for (int panel = 0; panel < block_keys / panel_rows; ++panel) {
    const std::byte** rows = &keys_[panel * panel_rows];
    for (int i = 0; std::is_same_v<Cache, Q80Cache> && i < panel_rows; ++i) {
      for (int at = 0; at < task_.keys.length; at += lanes)
        hn::Store(Cache::load(rows[i], at), floats, expanded_[i] + at);
      rows[i] = reinterpret_cast<const std::byte*>(expanded_[i]);
    }
    transpose_words(rows, count, stride_ * task_.keys.stride, panels_[panel]);
    if (Cache::Key::size == 2) split_words(panels_[panel], count);
  }
}

// Turns a row's scores into weights, relative to the highest score that it has met.
HWY_INLINE void Attention::weigh(int row, float* scores) {
  for (KeySet hidden = ~shown_[row]; hidden != 0; hidden &= hidden - 1)
    scores[std::countr_zero(hidden)] = -std::numeric_limits<float>::infinity();
  Floats highest = hn::Load(floats, scores);
  BATON_UNROLLED for (int at = lanes; at < block_keys; at += lanes) highest =
      hn::Max(highest, hn::Load(floats, scores + at));
  Floats peak = hn::Set(floats, peaks_[row]);
  float* totals = totals_[row];
  if (!hn::AllFalse(floats, hn::Gt(highest, peak))) {
    highest = hn::MaxOfLanes(floats, highest);
    const Floats fading = exponential(hn::Sub(peak, highest));
    for (float* at = mixed_[row]; at < mixed_[row + 1]; at += lanes)
      hn::Store(hn::Mul(hn::Load(floats, at), fading), floats, at);
    for (float* at = totals; at < totals + weight_sums; at += lanes)
      hn::Store(hn::Mul(hn::Load(floats, at), fading), floats, at);
    peak = highest;
    peaks_[row] = hn::GetLane(peak);
  }
  BATON_UNROLLED for (int at = 0; at < block_keys; at += lanes) {
    const Floats weights = exponential(hn::Sub(hn::Load(floats, scores + at), peak));
    hn::Store(weights, floats, scores + at);
    float* total = totals + at % weight_sums;
    hn::Store(hn::Add(hn::Load(floats, total), weights), floats, total);
  }
}

// The next block's keys were prefetched as these were transposed. Each product here prefetches a
// half of its values.
template <typename Cache>
void Attention::add_block(int first, int count) {
  using Key = typename Cache::Key;
  alignas(line_bytes) float scores[Tile::most_rows * block_keys];
  std::fill_n(scores, count * block_keys, 0.0F);
  const std::byte* ahead = task_.values.data + next_ * task_.values.stride;
  for (int key = 0; key < depth_; key += Tile::width) {
    const KeyTerms<Key> keys{panels_[key / panel_rows] + key % panel_rows * Key::size,
                             static_cast<std::size_t>(panels_.stride), ahead};
    cover<Tile, Tile::most_rows>(0, count, keys, task_.keys.length,
                                 Rows<const float>{queries_[first], queries_.stride},
                                 Rows<float>{scores + key, block_keys});
  }
  for (int i = 0; i < count; ++i) weigh(first + i, scores + i * block_keys);
  ahead += task_.keys.length * line_bytes;
  for (int at = 0; at < task_.values.length; at += Tile::width) {
    const ValueTerms<Cache> values{values_.data(), at, task_.values.length - lanes,
                                   ahead + at / block_keys * block_keys * line_bytes};
    cover<Tile, Tile::most_rows>(0, count, values, depth_, Rows<const float>{scores, block_keys},
                                 Rows<float>{mixed_[first] + at, value_room_});
  }
}

template <typename Cache>
void Attention::add_blocks() {
  while (task_.is_scattered ? gather_block() : find_block()) {
    transpose_keys<Cache>();
    for (int first = 0; first < count_; first += Tile::most_rows)
      add_block<Cache>(first, std::min(Tile::most_rows, count_ - first));
  }
}

void Attention::attend_to(int strand) {
  next_ = strand * stretch_positions;
  std::fill(mixed_[0], totals_[count_], 0.0F);
  peaks_.fill(std::numeric_limits<float>::lowest());
  switch (task_.type) {
    case GGML_TYPE_F16:
      return add_blocks<FloatCache<F16>>();
    case GGML_TYPE_BF16:
      return add_blocks<FloatCache<Bf16>>();
    case GGML_TYPE_F32:
      return add_blocks<FloatCache<F32>>();
    default:
      return add_blocks<Q80Cache>();
  }
}

void Attention::run() {
  const std::size_t length = task_.values.length;
  if (task_.strand) {
    attend_to(*task_.strand);
    for (int i = 0; i < count_; ++i) {
      float* extras = std::copy_n(mixed_[i], length, task_.rows[i].result);
      extras[0] = peaks_[i];
      extras[1] = total_of(i);
    }
    return;
  }
  std::array<Joint, most_attention_rows> joints;
  for (int i = 0; i < count_; ++i) joints[i] = {task_.rows[i].sink, {task_.rows[i].result, length}};
  for (int strand = 0; strand < (task_.is_scattered ? 1 : strands_in(task_.positions)); ++strand) {
    attend_to(strand);
    for (int i = 0; i < count_; ++i) joints[i].add(mixed_[i], peaks_[i], total_of(i));
  }
  for (int i = 0; i < count_; ++i) joints[i].finish();
}

}  // namespace

bool takes_cache(ggml_type type) {
  return type == GGML_TYPE_F16 || type == GGML_TYPE_BF16 || type == GGML_TYPE_F32 ||
         type == GGML_TYPE_Q8_0;
}

void attend(const AttentionTask& task) { Attention(task).run(); }

void join_strands(const float* strands, int count, const float* sink, std::span<float> result) {
  Joint joint(sink, result);
  for (int i = 0; i < count; ++i, strands += result.size() + strand_extras)
    joint.add(strands, strands[result.size()], strands[result.size() + 1]);
  joint.finish();
}

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
