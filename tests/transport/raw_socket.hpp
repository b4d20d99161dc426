#pragma once

#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <csignal>
#include <memory>

#include "base/address.hpp"
#include "base/error.hpp"
#include "base/file.hpp"

// Loopback peers that are not baton, on blocking sockets.
namespace baton::testing {

inline sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

inline Descriptor connect_raw(const Address& address) {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in to = loopback(address.port);
  BATON_ASSERT(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0);
  return socket;
}

struct RawListener {
  RawListener() {
    sockaddr_in here = loopback(0);
    socklen_t size = sizeof here;
    auto* generic = reinterpret_cast<sockaddr*>(&here);
    BATON_ASSERT(::bind(socket.get(), generic, size) == 0 && ::listen(socket.get(), 4) == 0);
    ::getsockname(socket.get(), generic, &size);
    address = {"127.0.0.1", ntohs(here.sin_port)};
  }

  Descriptor accept() const { return Descriptor(::accept(socket.get(), nullptr, nullptr)); }

  Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  Address address;
};

// Takes over `context`.
struct RawTls {
  RawTls(SSL_CTX* context, Descriptor connected)
      : socket(std::move(connected)), ssl(SSL_new(context), SSL_free) {
    SSL_CTX_free(context);
    SSL_set_fd(ssl.get(), socket.get());
    std::signal(SIGPIPE, SIG_IGN);
  }

  Descriptor socket;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl;
};

}  // namespace baton::testing
