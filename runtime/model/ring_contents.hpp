#pragma once

#include <algorithm>

namespace baton {

// Which positions of one stream a windowed layer's ring truly holds. Position p lies in row
// p % rows, so writing it displaces position p - rows.
class RingContents {
 public:
  RingContents(int window, int rows) : window_(window), rows_(rows) {}

  int first() const { return first_; }
  int end() const { return end_; }

  // Whether a token at this position would find its whole window.
  bool may_start(int position) const {
    return position == 0 || (position <= end_ && std::max(0, position - window_ + 1) >= first_);
  }

  // A run that may not start where it does stores nothing of worth, and still displaces rows.
  void note_run(int position, int count) {
    if (position == 0) first_ = 0;
    end_ = may_start(position) ? position + count : std::min(end_, position);
    first_ = std::min(end_, std::max(first_, position + count - rows_));
  }

  // Positions from..end came from elsewhere, in place of everything from `begin` on.
  void note_restored(int begin, int from, int end) {
    const bool continues = from == begin && begin >= first_ && begin <= end_;
    first_ = std::max(continues ? first_ : from, end - rows_);
    end_ = end;
  }

 private:
  int window_;
  int rows_;
  int first_ = 0;
  int end_ = 0;
};

}  // namespace baton
