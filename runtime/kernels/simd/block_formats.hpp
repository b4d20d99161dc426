#pragma once

// An unpacker for each quantised type. In all of them a weight is scale x (quant - offset) -
// minimum, with a scale and a minimum for each group of a slab. quants() gives four in each lane:
// those of a group's columns 4 x step and on.

#include "runtime/kernels/simd/panel.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {

inline constexpr int slab_values = 256;

struct Quantisation {
  int largest;  // quant; 0 if they are signed bytes
  int offset = 0;
  int group = 32;
  bool has_minimum = false;

  // As in ggml, the input has a scale for each of the weights' blocks: a group, or else the slab.
  bool scales_input_by_group = false;
};

// For some rows of a slab, by group.
struct GroupScales {
  Floats scales[16];
  Floats minimums[8];
};

HWY_INLINE Words masked(Words values, std::uint32_t mask) {
  return hn::And(values, hn::Set(words, mask));
}

HWY_INLINE Words shifted(Words values, int bits) { return hn::ShiftRightSame(values, bits); }

HWY_INLINE Words nibbles(Words values, int which) {
  return masked(shifted(values, 4 * which), 0x0f0f0f0f);
}

// `high` has its bits at 4 and above in each byte.
HWY_INLINE Words with_high_bits(Words low, Words high, std::uint32_t mask) {
  return hn::OrAnd(low, high, hn::Set(words, mask));
}

HWY_INLINE Floats as_floats(Words values) {
  return hn::ConvertTo(floats, hn::BitCast(ints, values));
}

HWY_INLINE Floats low_halves(Words values) {
  return from_halves(hn::TruncateTo(narrow<std::uint16_t>, values));
}

HWY_INLINE Words looked_up(const std::int8_t (&table)[16], Words places) {
  return hn::BitCast(words, hn::TableLookupBytes(hn::LoadDup128(signed_bytes, table),
                                                 hn::BitCast(signed_bytes, places)));
}

// Sixteen bytes from `word` on: their low nibbles are the first 16 columns.
HWY_INLINE Words split_nibbles(const Slab& slab, int word, int step) {
  return nibbles(slab.word(word + step % 4), step / 4);
}

// Blocks of 32 that start with an f16 scale.
template <int BlockBytes>
struct HalfScaled {
  static constexpr Packing packing{slab_values, 32, BlockBytes, 2};

  static HWY_INLINE void read_scales(const Slab& slab, GroupScales& into) {
    for (int i = 0; i < slab.values / 32; ++i) into.scales[i] = load_halves(slab.scale<packing>(i));
  }
};

struct Q80 : HalfScaled<34> {
  static constexpr Quantisation quantisation{.largest = 0, .scales_input_by_group = true};

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    return slab.word(8 * group + step);
  }
};

struct Q40 : HalfScaled<18> {
  static constexpr Quantisation quantisation{15, 8, 32, false, true};

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    return split_nibbles(slab, 4 * group, step);
  }
};

struct Q50 : HalfScaled<22> {
  static constexpr Quantisation quantisation{31, 16, 32, false, true};

  // The multiplication takes each of four bits to the fifth bit of its own byte.
  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    const Words bits = masked(shifted(slab.word(5 * group), 4 * step), 15);
    return with_high_bits(split_nibbles(slab, 5 * group + 1, step),
                          hn::Mul(bits, hn::Set(words, 0x02040810)), 0x10101010);
  }
};

alignas(16) inline constexpr std::int8_t iq4_levels[16] = {
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

struct Iq4Nl : HalfScaled<18> {
  static constexpr Quantisation quantisation = Q80::quantisation;

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    return looked_up(iq4_levels, split_nibbles(slab, 4 * group, step));
  }
};

// Twice E2M1's values plus 12, and half the power of two that the scale's byte stands for.
struct Mxfp4 {
  static constexpr Packing packing{slab_values, 32, 17, 1};
  static constexpr Quantisation quantisation{24, 12, 32, false, true};
  alignas(16) static constexpr std::int8_t levels[16] = {12, 13, 14, 15, 16, 18, 20, 24,
                                                         12, 11, 10, 9,  8,  6,  4,  0};

  static HWY_INLINE void read_scales(const Slab& slab, GroupScales& into) {
    for (int i = 0; i < slab.values / 32; ++i) {
      const auto halved = hn::SaturatedSub(load_narrow<std::uint8_t>(slab.scale<packing>(i)),
                                           hn::Set(narrow<std::uint8_t>, 1));
      into.scales[i] = hn::BitCast(floats, hn::ShiftLeft<23>(hn::PromoteTo(words, halved)));
    }
  }

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    return looked_up(levels, split_nibbles(slab, 4 * group, step));
  }
};

// Words: two f16 factors, then eight scales and eight minimums of six bits in three, then nibbles.
struct Q4K {
  static constexpr Packing packing{slab_values, 256, 144};
  static constexpr Quantisation quantisation{.largest = 15, .has_minimum = true};

  static HWY_INLINE void read_six_bits(Floats factor, Words first, Words rest, Floats* into) {
    const Words last = with_high_bits(rest, shifted(first, 2), 0x30303030);
    BATON_UNROLLED for (int i = 0; i < 4; ++i) {
      into[i] = hn::Mul(factor, as_floats(masked(shifted(first, 8 * i), 63)));
      into[4 + i] = hn::Mul(factor, as_floats(masked(shifted(last, 8 * i), 63)));
    }
  }

  static HWY_INLINE void read_scales(const Slab& slab, GroupScales& into) {
    read_six_bits(low_halves(slab.word(0)), slab.word(1), nibbles(slab.word(3), 0), into.scales);
    read_six_bits(low_halves(shifted(slab.word(0), 16)), slab.word(2), nibbles(slab.word(3), 1),
                  into.minimums);
  }

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    return nibbles(slab.word(4 + 8 * (group >> 1) + step), group & 1);
  }
};

// Likewise, with eight words of fifth bits before the nibbles.
struct Q5K : Q4K {
  static constexpr Packing packing{slab_values, 256, 176};
  static constexpr Quantisation quantisation{.largest = 31, .has_minimum = true};

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    return with_high_bits(nibbles(slab.word(12 + 8 * (group >> 1) + step), group & 1),
                          hn::ShiftLeft<4>(shifted(slab.word(4 + step), group)), 0x10101010);
  }
};

// Words: 32 of nibbles, 16 of pairs of high bits, and 4 of signed scales. Then an f16 factor.
struct Q6K {
  static constexpr Packing packing{slab_values, 256, 210, 2, 208};
  static constexpr Quantisation quantisation{63, 32, 16};

  static HWY_INLINE void read_scales(const Slab& slab, GroupScales& into) {
    const Floats factor = load_halves(slab.scale<packing>(0));
    BATON_UNROLLED for (int i = 0; i < 16; ++i) {
      const Ints topmost =
          hn::BitCast(ints, hn::ShiftLeftSame(slab.word(48 + i / 4), 24 - i % 4 * 8));
      into.scales[i] = hn::Mul(factor, hn::ConvertTo(floats, hn::ShiftRight<24>(topmost)));
    }
  }

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    const int half = group >> 3;
    const Words high = shifted(slab.word(32 + 8 * half + 4 * (group & 1) + step), group & 6);
    return with_high_bits(nibbles(slab.word(16 * half + 4 * (group & 3) + step), group >> 2 & 1),
                          hn::ShiftLeft<4>(high), 0x30303030);
  }
};

// Words: an f16 factor and the scales' high bits, their low nibbles, and then the weights'.
struct Iq4Xs {
  static constexpr Packing packing{slab_values, 256, 136};
  static constexpr Quantisation quantisation{.largest = 0};

  static HWY_INLINE void read_scales(const Slab& slab, GroupScales& into) {
    const Floats factor = low_halves(slab.word(0));
    BATON_UNROLLED for (int i = 0; i < 8; ++i) {
      const Words scale = with_high_bits(masked(shifted(slab.word(1), 4 * i), 15),
                                         shifted(slab.word(0), 12 + 2 * i), 0x30);
      into.scales[i] = hn::Mul(factor, as_floats(hn::Sub(scale, hn::Set(words, 32))));
    }
  }

  static HWY_INLINE Words quants(const Slab& slab, int group, int step) {
    return looked_up(iq4_levels, split_nibbles(slab, 2 + 4 * group, step));
  }
};

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
