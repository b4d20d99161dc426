// The gated delta rule for one head. The state's rows never meet, so each is a lane: a strip of
// them is transposed, stays in the first cache while the tokens pass, and needs no sum across
// lanes.

#include "runtime/kernels/simd/parts.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {
namespace {

constexpr int tokens_at_once = 32;

struct alignas(line_bytes) Channels : std::array<float, most_delta_length> {};

// What the recurrence takes from a token.
struct Token {
  Channels query;
  Channels key;
  Channels value;
  Channels decay;
  Channels decayed_key;
};

HWY_INLINE Floats silu(Floats x) {
  const Floats small = exponential(hn::Neg(hn::Abs(x)));
  const Floats one = hn::Set(floats, 1);
  return hn::Div(hn::Mul(x, hn::IfNegativeThenElse(x, small, one)), hn::Add(one, small));
}

void convolve(const DeltaHead& head, const DeltaHead::Convolved& part, int first,
              std::span<Token> tokens, Channels Token::* into) {
  for (int at = 0; at < head.length; at += lanes) {
    alignas(line_bytes) float taps[most_delta_taps][lanes];
    for (int lane = 0; lane < lanes; ++lane) {
      for (int tap = 0; tap < head.taps; ++tap)
        taps[tap][lane] = part.taps[(at + lane) * head.taps + tap];
    }
    for (int last = first; Token& token : tokens) {
      Floats sum = hn::Zero(floats);
      for (int tap = 0, from = ++last - head.taps; tap < head.taps; ++tap, ++from) {
        const float* input = from < 0 ? part.earlier[from + head.taps - 1] : part.inputs[from];
        sum = hn::MulAdd(hn::LoadU(floats, input + at), hn::Load(floats, taps[tap]), sum);
      }
      hn::Store(silu(sum), floats, &(token.*into)[at]);
    }
  }
}

// A key gets a length of 1. A query gets a mean square of 1, and add_token() scales what it reads.
void prepare(const DeltaHead& head, int first, std::span<Token> tokens) {
  convolve(head, head.queries, first, tokens, &Token::query);
  convolve(head, head.keys, first, tokens, &Token::key);
  convolve(head, head.values, first, tokens, &Token::value);
  const auto length = static_cast<float>(head.length);
  const Floats shrink = hn::Sqrt(hn::Set(floats, 1 / length));
  for (Token& token : tokens) {
    for (float* row : {token.query.data(), token.key.data()})
      normalise({row, row + head.length}, head.epsilon / length, nullptr, row);
    const float* logarithms = head.decays[first++];
    for (int at = 0; at < head.length; at += lanes) {
      const Floats key = hn::Mul(hn::Load(floats, &token.key[at]), shrink);
      const Floats decay = exponential(head.decays_by_channel ? hn::LoadU(floats, logarithms + at)
                                                              : hn::Set(floats, *logarithms));
      hn::Store(key, floats, &token.key[at]);
      hn::Store(decay, floats, &token.decay[at]);
      hn::Store(hn::Mul(key, decay), floats, &token.decayed_key[at]);
    }
  }
}

// Some of the state's rows, which are the lanes of `V` vectors.
template <int V>
class Strip {
 public:
  HWY_INLINE Strip(const float* rows, int length) : length_(length) {
    for (int v = 0; v < V; ++v) {
      for (int at = 0; at < length; at += lanes)
        move_square(rows + v * lanes * length + at, length, &columns_[at][v * lanes], V * lanes);
    }
  }

  HWY_INLINE void store(float* rows) const {
    for (int v = 0; v < V; ++v) {
      for (int at = 0; at < length_; at += lanes)
        move_square(&columns_[at][v * lanes], V * lanes, rows + v * lanes * length_ + at, length_);
    }
  }

  // Even and odd columns have sums of their own, which keeps the multipliers busy.
  HWY_INLINE void add_token(const Token& token, int first_row, float rate, float* outputs) {
    Floats sums[2][V];
    clear(sums);
    for (int pair = 0; pair < length_; pair += 2) {
      BATON_UNROLLED for (int i = 0; i < 2 * V; ++i) {
        const int at = pair + i / V;
        sums[i / V][i % V] = hn::MulAdd(hn::Load(floats, &columns_[at][i % V * lanes]),
                                        hn::Set(floats, token.decayed_key[at]), sums[i / V][i % V]);
      }
    }
    Floats errors[V];
    BATON_UNROLLED for (int v = 0; v < V; ++v) {
      const Floats wanted = hn::Load(floats, &token.value[first_row + v * lanes]);
      errors[v] = hn::Mul(hn::Sub(wanted, hn::Add(sums[0][v], sums[1][v])), hn::Set(floats, rate));
    }
    clear(sums);
    for (int pair = 0; pair < length_; pair += 2) {
      BATON_UNROLLED for (int half = 0; half < 2; ++half) {
        const Floats decay = hn::Set(floats, token.decay[pair + half]);
        const Floats key = hn::Set(floats, token.key[pair + half]);
        const Floats query = hn::Set(floats, token.query[pair + half]);
        BATON_UNROLLED for (int v = 0; v < V; ++v) {
          float* place = &columns_[pair + half][v * lanes];
          const Floats state = hn::MulAdd(hn::Load(floats, place), decay, hn::Mul(errors[v], key));
          hn::Store(state, floats, place);
          sums[half][v] = hn::MulAdd(state, query, sums[half][v]);
        }
      }
    }
    const Floats scale = hn::Set(floats, 1 / static_cast<float>(length_));
    BATON_UNROLLED for (int v = 0; v < V; ++v) {
      hn::StoreU(hn::Mul(hn::Add(sums[0][v], sums[1][v]), scale), floats,
                 outputs + first_row + v * lanes);
    }
  }

 private:
  static HWY_INLINE void clear(Floats (&sums)[2][V]) {
    BATON_UNROLLED for (int i = 0; i < 2 * V; ++i) sums[i / V][i % V] = hn::Zero(floats);
  }

  static HWY_INLINE void move_square(const float* from, int from_stride, float* to, int to_stride) {
    Words square[lanes];
    BATON_UNROLLED for (int i = 0; i < lanes; ++i) square[i] =
        hn::BitCast(words, hn::LoadU(floats, from + i * from_stride));
    transpose(square);
    BATON_UNROLLED for (int i = 0; i < lanes; ++i)
        hn::StoreU(hn::BitCast(floats, square[i]), floats, to + i * to_stride);
  }

  int length_;
  alignas(line_bytes) float columns_[most_delta_length][V * lanes];
};

struct Strips {
  template <int V>
  static HWY_NOINLINE void run(int vector, const DeltaHead& head, int first,
                               std::span<const Token> tokens) {
    const int row = vector * lanes;
    Strip<V> strip((first == 0 ? head.before : head.after) + row * head.length, head.length);
    for (const Token& token : tokens) {
      strip.add_token(token, row, *head.rates[first], head.outputs[first]);
      ++first;
    }
    strip.store(head.after + row * head.length);
  }
};

}  // namespace

void recur(const DeltaHead& head) {
  thread_local std::vector<Token> room(tokens_at_once);
  for (int first = 0; first < head.tokens; first += tokens_at_once) {
    const std::span tokens(room.data(), std::min(tokens_at_once, head.tokens - first));
    prepare(head, first, tokens);
    cover<Strips, 4>(0, head.length / lanes, head, first, tokens);
  }
}

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
