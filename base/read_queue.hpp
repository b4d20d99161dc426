#pragma once

#include <string>
#include <vector>

#include "base/uncached_file.hpp"

namespace baton {

// Has the kernel do many reads at once, without threads. Reader threads would wait for a core
// whenever all of them compute, and the disk would wait too. Any thread may call either method.
class ReadQueue {
 public:
  // It must stay in place until it has been returned.
  struct Read {
    const UncachedFile* file = nullptr;
    Bytes offset = 0;  // these three are as for UncachedFile::read()
    Bytes size = 0;
    std::byte* room = nullptr;
    void* owner = nullptr;
    std::string failure;
  };

  explicit ReadQueue(int capacity);
  ReadQueue(const ReadQueue&) = delete;
  ReadQueue& operator=(const ReadQueue&) = delete;
  ~ReadQueue();  // waits for the reads under way

  // Does by itself, and returns, those that the kernel does not take.
  std::vector<Read*> start(std::span<Read* const> reads) const;

  // Some that have ended. At least one must be under way.
  std::vector<Read*> wait() const;

 private:
  unsigned long context_ = 0;
};

}  // namespace baton
