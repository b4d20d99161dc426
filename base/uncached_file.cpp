#include "base/uncached_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.hpp"

namespace baton {

AlignedMemory aligned_memory(Bytes size) {
  constexpr Bytes huge_page = Bytes{2} << 20;
  void* memory = nullptr;
  if (::posix_memalign(&memory, huge_page, size) != 0)
    throw Error("cannot allocate {} of memory", format_bytes(size));
  ::madvise(memory, size / huge_page * huge_page, MADV_HUGEPAGE);  // only advice
  return AlignedMemory(static_cast<std::byte*>(memory));
}

UncachedFile::UncachedFile(InputFile file)
    : file_(std::move(file)), direct_(::fcntl(file_.descriptor(), F_SETFL, O_DIRECT) == 0) {
  if (!direct_) ::posix_fadvise(file_.descriptor(), 0, 0, POSIX_FADV_RANDOM);
}

void UncachedFile::advise(Bytes offset, Bytes size, int advice) const {
  const auto [start, bytes] = blocks_of(offset, size);
  if (!direct_)
    ::posix_fadvise(descriptor(), static_cast<off_t>(start), static_cast<off_t>(bytes), advice);
}

void UncachedFile::expect(Bytes offset, Bytes size) const {
  advise(offset, size, POSIX_FADV_WILLNEED);
}

void UncachedFile::forget(Bytes offset, Bytes size) const {
  advise(offset, size, POSIX_FADV_DONTNEED);
}

void UncachedFile::read(Bytes offset, Bytes size, std::byte* room) const {
  const auto [start, blocks] = blocks_of(offset, size);
  const Bytes needed = lead_of(offset) + size;
  for (Bytes done = 0; done < needed;) {
    const ssize_t got =
        ::pread(file_.descriptor(), room + done, blocks - done, static_cast<off_t>(start + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) {
      throw Error("cannot read {} at byte {}: {}", file_.path().string(), offset,
                  got < 0 ? system_error_text() : "the file has become shorter");
    }
    done += got;
  }
  forget(offset, size);
}

}  // namespace baton
