#include "transport/listener.hpp"

#include <condition_variable>
#include <list>
#include <map>

#include "transport/link.hpp"

namespace baton {
namespace {

using asio::ip::tcp;

// Beyond this the oldest unfinished handshake is dropped, so silent callers lock nobody out.
constexpr std::size_t max_handshakes = 256;
constexpr std::size_t max_unclaimed = 1024;

tcp::acceptor bind_to(asio::io_context& io, const Address& address) {
  try {
    const auto found = tcp::resolver(io).resolve(address.host, std::to_string(address.port),
                                                 tcp::resolver::numeric_service);
    // A name with both kinds of address, such as localhost, is surest to work over IPv4.
    const auto ipv4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
      return entry.endpoint().address().is_v4();
    });
    return {io, (ipv4 != found.end() ? ipv4 : found.begin())->endpoint()};
  } catch (const std::system_error& error) {
    throw Error("cannot listen on {}: {}", address.text(), error.code().message());
  }
}

}  // namespace

class Listener::Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(Reactor& reactor, const Address& address, Handlers handlers)
      : reactor_(reactor), socket_(bind_to(reactor.io, address)), handlers_(std::move(handlers)) {}

  std::uint16_t port() const { return socket_.local_endpoint().port(); }

  void start() { spawn(accept_loop()); }

  // Returns once the port is free.
  void stop() {
    std::promise<void> stopped;
    asio::post(reactor_.io, [&] {
      socket_.close();
      for (const auto& link : handshakes_) link->abort("the listener closed");
      handlers_ = {};
      const std::scoped_lock lock(mutex_);
      std::apply([](auto&... waiting) { (waiting.clear(), ...); }, unclaimed_);
      stopped.set_value();
    });
    stopped.get_future().wait();
  }

  template <typename Kind>
  std::optional<Kind> claim(const std::string& label, Seconds timeout,
                            const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    auto& waiting = std::get<Unclaimed<Kind>>(unclaimed_);
    if (!parked_.wait_for(lock, stop, timeout, [&] { return waiting.contains(label); })) return {};
    return std::move(waiting.extract(label).mapped());
  }

 private:
  template <typename Kind>
  using Unclaimed = std::map<std::string, Kind>;  // by label

  void spawn(asio::awaitable<void> task) {
    asio::co_spawn(reactor_.io, std::move(task), [self = shared_from_this()](const auto&) {});
  }

  asio::awaitable<void> accept_loop() {
    while (socket_.is_open()) {
      std::error_code error;
      tcp::endpoint from;
      tcp::socket accepted(reactor_.io);
      co_await socket_.async_accept(accepted, from,
                                    asio::redirect_error(asio::use_awaitable, error));
      if (!socket_.is_open()) break;
      if (error) {  // out of descriptors, most likely: let some close
        asio::steady_timer pause(reactor_.io, std::chrono::milliseconds(100));
        co_await pause.async_wait(asio::use_awaitable);
        continue;
      }
      if (handshakes_.size() >= max_handshakes) {
        handshakes_.front()->abort("too many callers at once");
        handshakes_.pop_front();
      }
      const Address peer{from.address().to_string(), from.port()};
      handshakes_.push_back(std::make_shared<Link>(reactor_, std::move(accepted), peer.text()));
      spawn(admit(handshakes_.back()));
    }
  }

  asio::awaitable<void> admit(std::shared_ptr<Link> link) {
    const Deadline deadline(reactor_, [&] { link->abort("no greeting in time"); });
    try {
      Link::Opened opened = co_await link->open_as_server();
      opened.channel ? park(std::move(*opened.channel), opened.label)
                     : hand_over(Connection(link), opened.label);
    } catch (const LinkError& refusal) {
      if (handlers_.on_refused) handlers_.on_refused(refusal);
    }
    handshakes_.remove(link);
  }

  void hand_over(Connection connection, const std::string& label) {
    if (!label.empty()) return park(std::move(connection), label);
    if (handlers_.on_client) handlers_.on_client(std::move(connection));
  }

  template <typename Kind>
  void park(Kind call, const std::string& label) {
    if (!socket_.is_open()) return;
    const std::scoped_lock lock(mutex_);
    auto& waiting = std::get<Unclaimed<Kind>>(unclaimed_);
    std::erase_if(waiting, [](const auto& entry) { return !entry.second.is_open(); });
    if (waiting.size() < max_unclaimed) waiting.emplace(label, std::move(call));
    parked_.notify_all();
  }

  Reactor& reactor_;
  tcp::acceptor socket_;
  Handlers handlers_;
  std::list<std::shared_ptr<Link>> handshakes_;

  std::mutex mutex_;  // guards unclaimed_; all else belongs to the network thread
  std::condition_variable_any parked_;
  std::tuple<Unclaimed<Connection>, Unclaimed<Channel>> unclaimed_;
};

Listener::Listener(Network& network, const Address& address, Handlers handlers)
    : acceptor_(std::make_shared<Acceptor>(*network.reactor_, address, std::move(handlers))),
      address_{address.host, acceptor_->port()} {
  acceptor_->start();
}

Listener::~Listener() { acceptor_->stop(); }

std::optional<Connection> Listener::claim(const std::string& label, Seconds timeout,
                                          const std::stop_token& stop) {
  return acceptor_->claim<Connection>(label, timeout, stop);
}

std::optional<Channel> Listener::claim_channel(const std::string& label, Seconds timeout,
                                               const std::stop_token& stop) {
  return acceptor_->claim<Channel>(label, timeout, stop);
}

}  // namespace baton
