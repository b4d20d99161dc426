#include "runtime/pipeline/cache_piece.hpp"

#include <algorithm>

#include "planner/blocks.hpp"

namespace baton {

Bytes CachePiece::bytes() const {
  Bytes total = sizeof(CachePiece) + tokens.size() * sizeof(Token);
  for (const auto& cache : caches) total += sizeof(std::vector<std::byte>) + cache.size();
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
  for (const auto& cache : piece.caches) out.put_array<std::byte>(cache);
}

void read(PayloadReader& in, CachePiece& piece) {
  piece.block = in.get<Ticket>();
  piece.slot = in.get<std::int32_t>();
  piece.first_layer = in.get<std::int32_t>();
  piece.begin = in.get<std::int32_t>();
  piece.tokens = in.get_array<Token>();
  for (int left = in.get<std::uint16_t>(); left > 0; --left)
    piece.caches.push_back(in.get_array<std::byte>());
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
