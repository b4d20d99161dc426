#pragma once

#include <poll.h>

#include <cstddef>
#include <memory>
#include <span>

#include "base/file.hpp"

struct ssl_st;
struct bio_st;

namespace baton {

// An authenticated byte stream that its user's own thread drives, which saves waking the network
// thread at both ends. No call waits. It has no heartbeats, so keep a Connection beside it. A
// broken stream throws Error.
class Channel {
 public:
  // Shares `session`, whose handshake is over and which has nothing buffered.
  Channel(Descriptor socket, ssl_st& session);

  // Each gives how many of the bytes it took or filled.
  std::size_t write(std::span<const std::byte> bytes);
  std::size_t read(std::span<std::byte> into);

  // Sends what was written, as far as the socket takes it, and gives how many bytes that was.
  std::size_t flush();
  bool is_flushed() const;

  // False once the other end has hung up.
  bool is_open() const;

  // For poll(): what would let flush() and, if `reading`, read() get further.
  pollfd awaited(bool reading) const;

 private:
  bool fill();

  Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
  std::unique_ptr<bio_st, void (*)(bio_st*)> wire_;  // the encrypted side of the session
};

}  // namespace baton
