#pragma once

#include <map>
#include <span>

#include "runtime/pipeline/cache_piece.hpp"

namespace baton {

// What the stages of a pipeline have said that their caches hold.
class Holdings {
 public:
  // One for each stage. A stage that never answers holds nothing.
  void expect(std::size_t node, Ticket asked_by) { answers_.push_back({node, asked_by}); }

  // Ignores one that it does not expect.
  void take(std::size_t node, const Holding& holding);

  // How many of a slot's tokens all stages can go on from.
  int held(int slot, std::span<const Token> tokens) const;

 private:
  struct Answer {
    std::size_t node;
    Ticket asked_by;
    std::map<int, Holding> by_slot;
  };

  std::vector<Answer> answers_;
};

}  // namespace baton
