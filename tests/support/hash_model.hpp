#pragma once

// A model in which every token depends on every cached value before it, so that a cache that is
// stale, misplaced or has a hole changes the text.

#include <algorithm>
#include <cstring>
#include <map>

#include "runtime/pipeline/block_runner.hpp"

namespace baton::testing {

class HashBlock : public BlockRunner {
 public:
  static constexpr int vocabulary = 23;

  static constexpr int reach = 6;

  // With `recurrent`, odd layers keep only their state at every fourth position and the last
  // `reach`.
  // The others' caches divide into `units`, which are all alike. So a group's members each compute
  // the whole, and need no collectives.
  HashBlock(BlockSpec spec, bool recurrent, int units = 1)
      : spec_(std::move(spec)), recurrent_(recurrent), units_(units) {}

  void set_partners(const Partners& /*partners*/) override {}
  std::int64_t cache_units(int layer) const override { return is_recurrent(layer) ? 1 : units_; }

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override {
    result_.clear();
    std::size_t row = 0;
    for (const Run& run : batch.runs) {
      for (int i = 0; i < run.count; ++i, ++row) {
        auto x = static_cast<Value>(embeds(spec_.role) ? batch.tokens[row] : hidden[row]);
        for (int layer = spec_.layers.begin; layer < spec_.layers.end; ++layer)
          x = apply(layer, run.slot, run.position + i, x);
        if (!samples(spec_.role)) result_.push_back(static_cast<float>(x));
        if (!samples(spec_.role) || run.count - i > run.outputs) continue;
        for (int token = 0; token < vocabulary; ++token)
          result_.push_back(static_cast<float>(mix(x, token) % 1024) / 256);
      }
    }
    return result_;
  }

  void copy_prefix(const PrefixCopy& copy) override {
    for (int layer = spec_.layers.begin; layer < spec_.layers.end; ++layer) {
      for (int unit = 0; unit < own_units(layer); ++unit)
        caches_[{copy.to, layer, unit}] = caches_[{copy.from, layer, unit}];
    }
  }

  // Far more than the truth, so that a cache travels in several pieces.
  std::optional<Bytes> cache_bytes_per_token() const override { return megabyte / 6; }

  std::vector<std::byte> save_cache(const CacheSpan& span) override {
    std::vector<Value> values;
    for (int unit = 0; unit < own_units(span.layer); ++unit) {
      const Cache& cache = caches_[{span.slot, span.layer, unit}];
      for (auto entry = cache.upper_bound(span.begin); entry != cache.upper_bound(span.end);
           ++entry)
        values.insert(values.end(), {static_cast<Value>(entry->first), entry->second});
    }
    const auto bytes = std::as_bytes(std::span(values));
    return {bytes.begin(), bytes.end()};
  }

  void restore_cache(const CacheSpan& span, std::span<const std::byte> bytes) override {
    const UnitRange units = span.units.value_or(UnitRange{0, own_units(span.layer)});
    std::array<Value, 2> entry{};
    if (bytes.size() % (sizeof entry * units.size()) != 0) throw Error("a cache of odd size");
    const std::size_t each = bytes.size() / units.size();
    for (auto unit = static_cast<int>(units.begin); unit < units.end; ++unit) {
      Cache& cache = caches_[{span.slot, span.layer, unit}];
      if (is_recurrent(span.layer)) cache.erase(cache.upper_bound(span.begin), cache.end());
      for (std::size_t at = 0; at < each; at += sizeof entry) {
        std::memcpy(entry.data(), &bytes[(unit - units.begin) * each + at], sizeof entry);
        cache[static_cast<int>(entry[0])] = entry[1];
      }
    }
  }

  std::optional<std::vector<int>> checkpoints(int slot) const override {
    std::optional<std::vector<int>> common;
    for (int layer = spec_.layers.begin; layer < spec_.layers.end; ++layer) {
      if (!is_recurrent(layer)) continue;
      const Cache& cache = caches_[{slot, layer, 0}];
      std::vector<int> kept;
      for (const auto& [position, state] : cache) {
        if (!common || std::ranges::contains(*common, position)) kept.push_back(position);
      }
      common = kept;
    }
    return common;
  }

 private:
  using Value = std::uint32_t;         // of 24 bits, which a float holds exactly
  using Cache = std::map<int, Value>;  // by the number of tokens that it follows

  static Value mix(Value a, Value b) { return ((a * 2654435761U) ^ ((b + 1) * 40503U + a)) >> 8; }

  bool is_recurrent(int layer) const { return recurrent_ && layer % 2 == 1; }

  int own_units(int layer) const {
    return static_cast<int>(spec_.share.of(cache_units(layer)).size());
  }

  Value apply(int layer, int slot, int position, Value x) {
    if (is_recurrent(layer)) {
      Cache& cache = caches_[{slot, layer, 0}];
      const Value state = mix(position > 0 ? cache[position] : layer, x);
      cache.erase(cache.upper_bound(position), cache.end());
      if ((position - reach) % 4 != 0) cache.erase(position - reach);
      return cache[position + 1] = state;
    }
    Value any = 0;
    Value all = ~Value{0};
    for (int unit = 0; unit < own_units(layer); ++unit) {
      Cache& cache = caches_[{slot, layer, unit}];
      cache[position + 1] = mix(x, layer);
      Value mixed = x;
      for (auto entry = cache.begin(), end = cache.upper_bound(position + 1); entry != end; ++entry)
        mixed = mix(mixed, entry->second);
      any |= mixed;
      all &= mixed;
    }
    return any == all ? any : mix(any, all);
  }

  BlockSpec spec_;
  bool recurrent_;
  int units_;
  mutable std::map<std::array<int, 3>, Cache> caches_;  // by slot, layer and own unit
  std::vector<float> result_;
};

}  // namespace baton::testing
