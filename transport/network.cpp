#include "transport/network.hpp"

#include <asio/use_future.hpp>

#include "transport/link.hpp"

namespace baton {
namespace {

template <typename Result>
asio::awaitable<void> dial_link(Reactor& reactor, Address address, std::string label,
                                std::stop_token stop, std::promise<Result> promise) {
  auto link = std::make_shared<Link>(reactor, asio::ip::tcp::socket(reactor.io), address.text());
  const std::stop_callback on_stop(
      stop, [&] { asio::post(reactor.io, [link] { link->abort("the call was given up"); }); });
  bool expired = false;
  // The deadline answers by itself, because a name look-up cannot be interrupted.
  const Deadline deadline(reactor, [&] {
    const std::string cause = "no answer within " + format_duration(reactor.options.timeout);
    expired = true;
    link->abort(cause);
    promise.set_exception(std::make_exception_ptr(Unreachable(address.text(), cause)));
  });
  try {
    Link::Greeting greeting{std::move(label), std::same_as<Result, Channel>};
    Link::Opened opened = co_await link->open_as_client(address, std::move(greeting));
    if (expired) co_return;
    if constexpr (std::same_as<Result, Channel>) {
      promise.set_value(std::move(opened.channel).value());
    } else {
      promise.set_value(Connection(link));
    }
  } catch (const std::exception&) {
    if (!expired) promise.set_exception(std::current_exception());
  }
}

template <typename Result>
std::future<Result> start_dial(Reactor& reactor, const Address& address, std::string label,
                               std::stop_token stop) {
  std::promise<Result> promise;
  auto future = promise.get_future();
  asio::co_spawn(reactor.io,
                 dial_link(reactor, address, std::move(label), std::move(stop), std::move(promise)),
                 asio::detached);
  return future;
}

asio::awaitable<bool> knock_on(Reactor& reactor, Address address, Seconds patience) {
  auto link = std::make_shared<Link>(reactor, asio::ip::tcp::socket(reactor.io), address.text());
  asio::steady_timer timer(reactor.io, std::chrono::duration_cast<Clock::duration>(patience));
  timer.async_wait([link](const std::error_code&) { link->abort("the knock is over"); });
  try {
    co_return co_await link->knock(std::move(address));
  } catch (const LinkError&) {
    co_return false;
  }
}

}  // namespace

Network::Network(const ClusterKey& key, NetworkOptions options)
    : reactor_(std::make_unique<Reactor>(key, std::move(options))) {}

// The thread ends once every closed link has sent what it had queued.
Network::~Network() { reactor_->keep_running.reset(); }

std::future<Connection> Network::dial(const Address& address, std::string label,
                                      std::stop_token stop) {
  return start_dial<Connection>(*reactor_, address, std::move(label), std::move(stop));
}

std::future<Channel> Network::dial_channel(const Address& address, std::string label,
                                           std::stop_token stop) {
  return start_dial<Channel>(*reactor_, address, std::move(label), std::move(stop));
}

std::future<bool> Network::knock(const Address& address, Seconds patience) {
  return asio::co_spawn(reactor_->io, knock_on(*reactor_, address, patience), asio::use_future);
}

Seconds Network::timeout() const { return reactor_->options.timeout; }

const DeviceLibrary* Network::device_library() const {
  return reactor_->options.device_library.get();
}

// NOLINTNEXTLINE(bugprone-exception-escape): link_ is the owner that shared_from_this() needs
Connection::~Connection() {
  if (link_) link_->close();
}

std::string Connection::peer() const { return link_->mailbox().peer(); }
void Connection::name_peer(std::string name) { link_->mailbox().name_peer(std::move(name)); }
void Connection::send(const Frame& frame) { link_->send(frame); }
Frame Connection::receive(Seconds timeout) { return link_->mailbox().receive(timeout); }
void Connection::set_timeout(Seconds timeout) { link_->set_timeout(timeout); }
void Connection::close() { link_->close(); }
bool Connection::is_open() const { return link_->mailbox().is_open(); }

void Connection::subscribe(std::function<void(Arrival)> handler) {
  link_->mailbox().subscribe(std::move(handler));
}

}  // namespace baton
