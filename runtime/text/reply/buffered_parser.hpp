#pragma once

#include <utility>

#include "runtime/text/reply/formats.hpp"

namespace baton {

// Keeps the text that a parser cannot place yet, and offers it again with what follows.
class BufferedParser : public ReplyParser {
 public:
  explicit BufferedParser(ReplySettings given)
      : settings(std::move(given)), pending(settings.opening) {}

  std::vector<ReplyPiece> push(std::string_view text) final {
    pending += text;
    rest = pending;
    while (!rest.empty() && step()) {
    }
    pending.erase(0, pending.size() - rest.size());
    return std::exchange(out.all, {});
  }

 protected:
  // Reads from the front of `rest`, which is not empty, into `out`. False if it needs more text.
  virtual bool step() = 0;

  ReplySettings settings;
  std::string pending;
  std::string_view rest;  // of `pending`, during a push
  ReplyPieces out;
};

}  // namespace baton
