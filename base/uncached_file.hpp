#pragma once

#include <cstdlib>
#include <memory>

#include "base/file.hpp"

namespace baton {

struct FreeMemory {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using AlignedMemory = std::unique_ptr<std::byte[], FreeMemory>;

// Untouched memory that an UncachedFile can read into. Throws Error if there is no room.
AlignedMemory aligned_memory(Bytes size);

// A file that is read past the page cache: directly where the file system allows, and else by
// dropping what was read. Any thread may read.
class UncachedFile {
 public:
  explicit UncachedFile(const std::filesystem::path& path) : UncachedFile(InputFile(path)) {}
  explicit UncachedFile(InputFile file);

  // Reads are of whole blocks. So `size` bytes need this much room, and start lead_of() into it.
  static Bytes room_for(Bytes size) { return (size + 2 * block - 2) / block * block; }
  static Bytes lead_of(Bytes offset) { return offset % block; }

  // The offset and size of the blocks that hold some bytes.
  static std::pair<Bytes, Bytes> blocks_of(Bytes offset, Bytes size) {
    return {offset - lead_of(offset), (lead_of(offset) + size + block - 1) / block * block};
  }

  // `room` is a multiple of room_for(1) into aligned memory. Throws Error.
  void read(Bytes offset, Bytes size, std::byte* room) const;

  // For a caller that reads blocks by itself: it calls the second before, and the third after.
  int descriptor() const { return file_.descriptor(); }
  void expect(Bytes offset, Bytes size) const;
  void forget(Bytes offset, Bytes size) const;

 private:
  void advise(Bytes offset, Bytes size, int advice) const;

  static constexpr Bytes block = 4096;

  InputFile file_;
  bool direct_;
};

}  // namespace baton
