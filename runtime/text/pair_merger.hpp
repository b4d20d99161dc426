#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <string_view>
#include <tuple>
#include <vector>

#include "runtime/text/utf8.hpp"

namespace baton {

// The loop that BPE and SentencePiece share: starting from characters, join the two neighbours of
// the lowest rank, the leftmost of equals, until no pair has a rank. O(n log n). One merger serves
// many words, keeping its buffers.
class PairMerger {
 public:
  // rank_of(left, right) gives an optional<double> for two adjacent views into `text`, which is
  // under 2 GB. emit(piece) gets the result in order.
  template <typename RankOf, typename Emit>
  void merge(std::string_view text, const RankOf& rank_of, const Emit& emit) {
    const auto size = static_cast<Offset>(text.size());
    const auto piece_at = [&](Offset at) { return text.substr(at, pieces_[at].end - at); };
    const auto offer = [&](Offset left) {
      if (left == none || pieces_[left].end == size) return;
      const Offset right = pieces_[left].end;
      if (const std::optional<double> rank = rank_of(piece_at(left), piece_at(right))) {
        pairs_.emplace(*rank, left, pieces_[right].end);
      }
    };

    pieces_.resize(size);
    for (Offset at = 0, previous = none; at < size; previous = at, at = pieces_[at].end) {
      pieces_[at] = {previous, at + static_cast<Offset>(first_utf8_step(text.substr(at)).length)};
      offer(previous);
    }
    while (!pairs_.empty()) {
      const auto [rank, left, end] = pairs_.top();
      pairs_.pop();
      const Offset right = pieces_[left].end;
      if (right == none || right == size || pieces_[right].end != end) continue;  // one has grown
      pieces_[left].end = end;
      pieces_[right].end = none;
      if (end < size) pieces_[end].previous = left;
      offer(pieces_[left].previous);
      offer(left);
    }
    for (Offset at = 0; at < size; at = pieces_[at].end) emit(piece_at(at));
  }

 private:
  using Offset = std::int32_t;
  static constexpr Offset none = -1;

  struct Piece {
    Offset previous;
    Offset end;  // none once it has joined the piece before it
  };
  using Pair = std::tuple<double, Offset, Offset>;  // rank, begin, end

  std::vector<Piece> pieces_;  // by the offset of their first byte
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> pairs_;
};

}  // namespace baton
