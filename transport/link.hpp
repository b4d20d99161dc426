#pragma once

// Internal to transport/: the only header that brings in Asio.

// clang-format off
#include <utility>  // Asio 1.22 uses std::exchange without including it
// clang-format on

#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/post.hpp>
#include <asio/read.hpp>
#include <asio/redirect_error.hpp>
#include <asio/ssl.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>

#include <memory>
#include <string>
#include <thread>

#include "transport/mailbox.hpp"
#include "transport/network.hpp"
#include "transport/tls.hpp"

namespace baton {

// What the links of one Network share.
struct Reactor {
  Reactor(const ClusterKey& cluster_key, NetworkOptions network_options);

  const ClusterKey key;
  const NetworkOptions options;
  asio::ssl::context tls;
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{io.get_executor()};
  std::jthread thread;
};

// One TLS socket and the loops that serve it. Runs on the network thread, except where noted.
// Each loop holds a reference, so a link lives until its socket has closed.
class Link : public std::enable_shared_from_this<Link> {
 public:
  Link(Reactor& reactor, asio::ip::tcp::socket socket, std::string peer);

  struct Greeting {
    std::string label;
    bool wants_channel = false;
  };
  struct Opened {
    std::string label;               // the client's
    std::optional<Channel> channel;  // which has taken the socket; without one, the link runs
  };

  // Both throw LinkError. The caller sets the deadline, by abort().
  asio::awaitable<Opened> open_as_client(Address address, Greeting greeting);
  asio::awaitable<Opened> open_as_server();
  asio::awaitable<bool> knock(Address address);

  // Closes the socket at once.
  void abort(std::string_view cause);

  // These may be called from any thread.
  Mailbox& mailbox() { return mailbox_; }
  void send(const Frame& frame);
  void close();
  void set_timeout(Seconds timeout);

 private:
  asio::awaitable<void> connect(Address address);
  asio::awaitable<std::string> ask_why_refused();
  asio::awaitable<void> tell_why_refused();
  asio::awaitable<Frame> exchange_greetings(Greeting ours);
  asio::awaitable<Opened> settle(Greeting client, bool is_client);
  asio::awaitable<Channel> become_channel(bool is_client);
  asio::awaitable<Frame> read_frame(Bytes limit);
  asio::awaitable<void> read_loop();
  asio::awaitable<void> watch_loop();
  asio::awaitable<void> keep_watch(Seconds timeout);
  void write_next();
  void start_write(std::vector<std::byte> encoded);
  void start_loop(asio::awaitable<void> loop);

  Reactor& reactor_;
  TlsCredentials credentials_;
  asio::ssl::stream<asio::ip::tcp::socket> stream_;
  asio::steady_timer ticker_;
  Mailbox mailbox_;
  Seconds timeout_;
  std::optional<std::vector<std::byte>> writing_;
  int silent_ticks_ = 0;
  bool aborted_ = false;
  bool closing_ = false;
};

// Calls `expired` after the network's timeout, unless destroyed first. Network thread only.
class Deadline {
 public:
  Deadline(Reactor& reactor, std::function<void()> expired);

 private:
  std::shared_ptr<asio::steady_timer> timer_;
};

}  // namespace baton
