#include "probe/rpc_server.hpp"

#include <fmt/ranges.h>
#include <ggml-rpc.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "base/file.hpp"

namespace baton {
namespace {

// A request is a command, a 64-bit size and that many bytes. An answer is a size and the bytes.
constexpr std::uint8_t hello = 14;
constexpr std::uint8_t device_count = 15;
constexpr std::size_t hello_bytes = 24;  // all 0: it offers no transport but TCP
constexpr std::uint64_t most_answer_bytes = 1024;
constexpr std::array<std::uint8_t, 3> own_version{RPC_PROTO_MAJOR_VERSION, RPC_PROTO_MINOR_VERSION,
                                                  RPC_PROTO_PATCH_VERSION};

class Greeter {
 public:
  Greeter(const Address& server, Seconds timeout)
      : server_(server),
        timeout_(timeout),
        socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const addrinfo kind{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (::getaddrinfo(server.host.c_str(), std::to_string(server.port).c_str(), &kind, &found) != 0)
      refuse("has no IPv4 address");
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
    const auto microseconds = static_cast<long>(timeout.count() * 1e6);
    const timeval limit{microseconds / 1'000'000, microseconds % 1'000'000};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})  // the first bounds connect() too
      ::setsockopt(socket_.get(), SOL_SOCKET, option, &limit, sizeof limit);
    if (::connect(socket_.get(), found->ai_addr, found->ai_addrlen) == 0) return;
    refuse("cannot be reached: " + (errno == EINPROGRESS ? "no answer" : system_error_text()));
  }

  // The answer has at least `least` bytes.
  std::vector<std::uint8_t> ask(std::uint8_t command, std::uint64_t zeros, std::size_t least) {
    std::vector<std::uint8_t> bytes(1 + sizeof zeros + zeros);
    bytes[0] = command;
    std::memcpy(&bytes[1], &zeros, sizeof zeros);
    ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    std::uint64_t size = 0;
    receive(&size, sizeof size);
    if (size < least || size > most_answer_bytes) refuse("does not speak ggml's protocol");
    bytes.resize(size);
    receive(bytes.data(), size);
    return bytes;
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw Error("the RPC server at {} {}", server_.text(), why);
  }

 private:
  void receive(void* into, std::size_t size) const {
    const ssize_t count = ::recv(socket_.get(), into, size, MSG_WAITALL);
    if (count == static_cast<ssize_t>(size)) return;
    if (count < 0 && errno == EAGAIN)
      refuse(fmt::format("did not answer within {}; it serves one client at a time",
                         format_duration(timeout_)));
    refuse(fmt::format("hung up, so it is no ggml server or its protocol is not {}",
                       fmt::join(own_version, ".")));
  }

  const Address& server_;
  Seconds timeout_;
  Descriptor socket_;
};

}  // namespace

unsigned count_rpc_devices(const Address& server, Seconds timeout) {
  Greeter greeter(server, timeout);
  std::vector<std::uint8_t> version = greeter.ask(hello, hello_bytes, own_version.size());
  version.resize(own_version.size());
  // ggml lets the last number differ, though that one changes when its operations are renumbered.
  if (!std::ranges::equal(version, own_version)) {
    greeter.refuse(
        fmt::format("speaks protocol {}, and this baton {}: run a server built from ggml {}",
                    fmt::join(version, "."), fmt::join(own_version, "."), ggml_version()));
  }
  std::uint32_t count = 0;
  std::memcpy(&count, greeter.ask(device_count, 0, sizeof count).data(), sizeof count);
  return count;
}

}  // namespace baton
