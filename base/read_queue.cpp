#include "base/read_queue.hpp"

#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "base/error.hpp"

namespace baton {
namespace {

void read_now(ReadQueue::Read& read) try {
  read.file->read(read.offset, read.size, read.room);
} catch (const Error& error) {
  read.failure = error.what();
}

}  // namespace

// If this fails, so does every io_submit.
ReadQueue::ReadQueue(int capacity) { ::syscall(SYS_io_setup, capacity, &context_); }

ReadQueue::~ReadQueue() { ::syscall(SYS_io_destroy, context_); }

std::vector<ReadQueue::Read*> ReadQueue::start(std::span<Read* const> reads) const {
  std::vector<iocb> orders(reads.size());
  std::vector<iocb*> list;
  for (Read* read : reads) {
    const auto [start, size] = UncachedFile::blocks_of(read->offset, read->size);
    read->file->expect(read->offset, read->size);
    iocb& order = *list.emplace_back(&orders[list.size()]);
    order.aio_data = std::bit_cast<std::uint64_t>(read);
    order.aio_lio_opcode = IOCB_CMD_PREAD;
    order.aio_fildes = read->file->descriptor();
    order.aio_buf = std::bit_cast<std::uint64_t>(read->room);
    order.aio_nbytes = size;
    order.aio_offset = static_cast<std::int64_t>(start);
  }
  const long taken = std::max(0L, ::syscall(SYS_io_submit, context_, list.size(), list.data()));
  for (Read* read : reads.subspan(taken)) read_now(*read);
  return {reads.begin() + taken, reads.end()};
}

std::vector<ReadQueue::Read*> ReadQueue::wait() const {
  std::array<io_event, 64> events{};
  long count = 0;
  while ((count = ::syscall(SYS_io_getevents, context_, 1, events.size(), events.data(), nullptr)) <
         1)
    BATON_ASSERT(count == 0 || errno == EINTR);
  std::vector<Read*> ended;
  for (const io_event& event : std::span(events).first(count)) {
    Read& read = *ended.emplace_back(std::bit_cast<Read*>(event.data));
    if (std::cmp_less(event.res, UncachedFile::lead_of(read.offset) + read.size)) {
      read_now(read);  // which finishes it, or words the failure
    } else {
      read.file->forget(read.offset, read.size);
    }
  }
  return ended;
}

}  // namespace baton
