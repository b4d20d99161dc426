#include "transport/channel.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/error.hpp"

namespace baton {
namespace {

// Many records go in one system call, and still fit a core's cache.
constexpr std::size_t buffer_bytes = 256 << 10;

// The bytes that a send() or recv() moved.
std::size_t moved(ssize_t result) {
  if (result > 0) return result;
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  throw Error("the connection was lost");
}

void check_only_waits(SSL* session) {
  if (SSL_want_read(session) || SSL_want_write(session)) return;
  ERR_clear_error();
  throw Error("sent a damaged record");
}

}  // namespace

Channel::Channel(Descriptor socket, SSL& session)
    : socket_(std::move(socket)), session_(&session, SSL_free), wire_(nullptr, BIO_vfree) {
  SSL_up_ref(&session);
  BIO* inner = nullptr;
  BIO* outer = nullptr;
  if (BIO_new_bio_pair(&inner, buffer_bytes, &outer, buffer_bytes) != 1) throw std::bad_alloc();
  wire_.reset(outer);
  SSL_set_bio(&session, inner, inner);
  SSL_set_mode(&session, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_clear_mode(&session, SSL_MODE_RELEASE_BUFFERS);
}

std::size_t Channel::write(std::span<const std::byte> bytes) {
  std::size_t done = 0;
  for (std::size_t taken = 0; done < bytes.size(); done += taken) {
    if (SSL_write_ex(session_.get(), &bytes[done], bytes.size() - done, &taken) == 1) continue;
    check_only_waits(session_.get());
    break;
  }
  return done;
}

std::size_t Channel::flush() {
  std::size_t total = 0;
  char* records = nullptr;
  while (!is_flushed()) {
    const int length = BIO_nread0(wire_.get(), &records);
    const auto sent = moved(::send(socket_.get(), records, length, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (sent == 0) break;
    total += BIO_nread(wire_.get(), &records, static_cast<int>(sent));
  }
  return total;
}

bool Channel::is_flushed() const { return BIO_ctrl_pending(wire_.get()) == 0; }

bool Channel::fill() {
  char* room = nullptr;
  const int length = BIO_nwrite0(wire_.get(), &room);
  const std::size_t got = moved(::recv(socket_.get(), room, length, MSG_DONTWAIT));
  if (got > 0) BIO_nwrite(wire_.get(), &room, static_cast<int>(got));
  return got > 0;
}

std::size_t Channel::read(std::span<std::byte> into) {
  SSL* session = session_.get();
  std::size_t done = 0;
  while (done < into.size()) {
    const bool has_bytes = SSL_pending(session) > 0 || BIO_ctrl_pending(SSL_get_rbio(session)) > 0;
    if (!has_bytes && !fill()) break;
    std::size_t got = 0;
    if (SSL_read_ex(session, &into[done], into.size() - done, &got) != 1) check_only_waits(session);
    done += got;
  }
  return done;
}

bool Channel::is_open() const {
  pollfd hang_up{socket_.get(), POLLRDHUP};
  return ::poll(&hang_up, 1, 0) == 0;
}

pollfd Channel::awaited(bool reading) const {
  return {socket_.get(), static_cast<short>((reading ? POLLIN : 0) | (is_flushed() ? 0 : POLLOUT))};
}

}  // namespace baton
