#include "runtime/pipeline/cache_piece.hpp"

#include <algorithm>

#include "planner/blocks.hpp"
#include "transport/frame.hpp"

namespace baton {

void LayerCache::keep_only(UnitRange wanted) {
  wanted = held.overlap(wanted);
  if (wanted == held) return;
  if (wanted.size() == 0) {
    *this = {.units = units, .held = {}};
    return;
  }
  const Bytes each = (bytes.size() + posted_bytes) / held.size();
  const Bytes begin = each * (wanted.begin - held.begin);
  const Bytes end = begin + each * wanted.size();
  held = wanted;
  if (posted_bytes == 0) {
    bytes = {bytes.begin() + begin, bytes.begin() + end};
    return;
  }
  posted_bytes = end - begin;
  Regions kept;  // none of them has parts of two units
  for (Bytes at = 0; const std::span<std::byte> region : regions) {
    if (at >= begin && at < end) kept.push_back(region);
    at += region.size();
  }
  regions = std::move(kept);
}

void CachePiece::narrow(const MoveCache& move) {
  for (LayerCache& cache : caches) {
    const bool is_left_out = !move.with_whole_layers && cache.held.size() == cache.units;
    cache.keep_only(is_left_out ? UnitRange{} : move.to_share.of(cache.units));
  }
}

Bytes CachePiece::bytes() const {
  Bytes total = sizeof(CachePiece) + tokens.size() * sizeof(Token);
  for (const auto& cache : caches) total += sizeof cache + cache.bytes.size() + cache.posted_bytes;
  return total;
}

void CacheCursor::pass(const CachePiece& piece, LayerRange all) {
  end = layers_read > 0 ? std::min(end, piece.end()) : piece.end();
  layers_read += piece.layers().size();
  if (layers_read == all.size()) *this = {end, end};
}

void CacheCursor::rewind(int position) {
  if (position < end) *this = {std::min(begin, position), std::min(begin, position)};
}

void write(PayloadWriter& out, const CachePiece& piece) {
  out.put(piece.block);
  out.put(piece.slot);
  out.put(piece.first_layer);
  out.put(piece.begin);
  out.put_array<Token>(piece.tokens);
  out.put(static_cast<std::uint16_t>(piece.caches.size()));
  for (const LayerCache& cache : piece.caches) {
    out.put_array<std::byte>(cache.bytes);
    for (const std::int64_t count : {cache.units, cache.held.begin, cache.held.end}) out.put(count);
    out.put(cache.posted_bytes);
  }
}

void read(PayloadReader& in, CachePiece& piece) {
  piece.block = in.get<Ticket>();
  piece.slot = in.get<std::int32_t>();
  piece.first_layer = in.get<std::int32_t>();
  piece.begin = in.get<std::int32_t>();
  piece.tokens = in.get_array<Token>();
  for (int left = in.get<std::uint16_t>(); left > 0; --left) {
    const LayerCache& cache =
        piece.caches.emplace_back(LayerCache{in.get_array<std::byte>(),
                                             in.get<std::int64_t>(),
                                             {in.get<std::int64_t>(), in.get<std::int64_t>()},
                                             in.get<Bytes>()});
    if (cache.held.begin < 0 || cache.held.begin > cache.held.end || cache.held.end > cache.units ||
        cache.units > max_context || cache.posted_bytes > max_payload_bytes)
      throw Error("a layer's cache is out of range");
  }
  if (piece.slot < 0 || piece.first_layer < 0 || piece.first_layer > max_layers ||
      piece.begin < 0 || piece.begin > max_context - std::ssize(piece.tokens)) {
    throw Error("a piece of cache is out of range");
  }
}

void write(PayloadWriter& out, const Holding& holding) {
  out.put(holding.route);
  out.put(holding.slot);
  out.put_array<Token>(holding.tokens);
  out.put<std::uint8_t>(holding.checkpoints ? 1 : 0);
  if (holding.checkpoints) out.put_array<int>(*holding.checkpoints);
}

void read(PayloadReader& in, Holding& holding) {
  holding.route = in.get<Ticket>();
  holding.slot = in.get<std::int32_t>();
  holding.tokens = in.get_array<Token>();
  if (in.get<std::uint8_t>() != 0) holding.checkpoints = in.get_array<int>();
}

}  // namespace baton
