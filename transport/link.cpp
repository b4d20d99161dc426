#include "transport/link.hpp"

namespace baton {
namespace {

using asio::use_awaitable;
using asio::ip::tcp;

constexpr int ticks_per_timeout = 60;
constexpr int ticks_per_heartbeat = ticks_per_timeout / 10;
// The first tick may follow the last byte at once, and be up to a tick late. So this many take at
// least 95% of the timeout, and leave one tick of it for the last to be late.
constexpr int max_silent_ticks = ticks_per_timeout - 1;
constexpr Seconds longest_timeout = std::chrono::hours(24);
constexpr Bytes max_label_bytes = 256;
constexpr std::string_view knock_answer = "baton\n";

auto into(std::error_code& error) { return asio::redirect_error(use_awaitable, error); }

Clock::duration ticks(Seconds wait) { return std::chrono::duration_cast<Clock::duration>(wait); }

bool is_end(const std::error_code& error) {
  return error == asio::error::eof || error == asio::ssl::error::stream_truncated ||
         error == asio::error::connection_reset || error == asio::error::broken_pipe;
}

std::string describe(const std::error_code& error) {
  return is_end(error) ? "the connection was lost" : error.message();
}

std::string describe(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::system_error& error) {
    return describe(error.code());
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

Reactor::Reactor(const ClusterKey& cluster_key, NetworkOptions network_options)
    : key(cluster_key),
      options(std::move(network_options)),
      tls(new_tls_context()),
      thread([this] { io.run(); }) {}

Deadline::Deadline(Reactor& reactor, std::function<void()> expired)
    : timer_(std::make_shared<asio::steady_timer>(reactor.io, ticks(reactor.options.timeout))) {
  // A timer that has fired can no longer be cancelled, so ask whether it is still wanted.
  timer_->async_wait([wanted = std::weak_ptr(timer_), expired = std::move(expired)](auto) {
    if (!wanted.expired()) expired();
  });
}

Link::Link(Reactor& reactor, tcp::socket socket, std::string peer)
    : reactor_(reactor),
      credentials_(reactor.key),
      stream_(std::move(socket), reactor.tls),
      ticker_(reactor.io),
      mailbox_(std::move(peer)),
      timeout_(reactor.options.timeout) {
  use_credentials(stream_.native_handle(), credentials_);
}

asio::awaitable<void> Link::connect(Address address) {
  std::error_code error;
  tcp::resolver resolver(reactor_.io);
  const std::string port = std::to_string(address.port);
  const auto found = co_await resolver.async_resolve(address.host, port,
                                                     tcp::resolver::numeric_service, into(error));
  if (error) throw Unreachable(mailbox_.peer(), "cannot find that host: " + error.message());
  bool refused = false;
  for (const auto& entry : found) {
    if (aborted_) break;
    stream_.next_layer().close(error);
    co_await stream_.next_layer().async_connect(entry.endpoint(), into(error));
    if (!error) co_return;
    refused = refused || error == asio::error::connection_refused;
  }
  if (refused) throw NobodyListens(mailbox_.peer(), "nothing listens there; start `baton worker`");
  throw Unreachable(mailbox_.peer(), "cannot connect: " + error.message());
}

// A failed handshake cannot carry a reason. So the client ends its half of the socket, and a baton
// that holds another key answers with that key's public identity. It only ever words an error.
asio::awaitable<std::string> Link::ask_why_refused() {
  std::error_code ignored;
  std::string answer;
  stream_.next_layer().shutdown(tcp::socket::shutdown_send, ignored);
  co_await asio::async_read(stream_.next_layer(), asio::dynamic_buffer(answer, max_label_bytes),
                            into(ignored));
  co_return answer;
}

asio::awaitable<void> Link::tell_why_refused() {
  std::error_code ignored;
  std::string unread;
  co_await asio::async_read(stream_.next_layer(), asio::dynamic_buffer(unread, max_label_bytes),
                            into(ignored));
  co_await asio::async_write(stream_.next_layer(), asio::buffer(credentials_.identity),
                             into(ignored));
}

asio::awaitable<bool> Link::knock(Address address) {
  co_await connect(std::move(address));
  const std::string answer = co_await ask_why_refused();
  co_return answer == knock_answer;
}

asio::awaitable<Link::Opened> Link::open_as_client(Address address, Greeting greeting) {
  co_await connect(std::move(address));
  std::error_code error;
  stream_.next_layer().set_option(tcp::no_delay(true), error);
  co_await stream_.async_handshake(asio::ssl::stream_base::client, into(error));
  if (is_end(error))
    throw Unreachable(mailbox_.peer(), "hung up at once; is a worker running behind this address?");
  if (error || !peer_holds_key(stream_.native_handle())) {
    const bool was_refused = ERR_GET_REASON(error.value()) >= SSL_AD_REASON_OFFSET;
    std::string answer;
    if (was_refused) answer = co_await ask_why_refused();
    const std::string ours = reactor_.key.fingerprint();
    if (const auto theirs = fingerprint_in(answer)) {
      throw LinkError(mailbox_.peer(),
                      fmt::format("its cluster key is {}, and ours is {}; copy "
                                  "~/.config/baton/cluster.key from one machine to the other",
                                  *theirs, ours));
    }
    throw LinkError(mailbox_.peer(), fmt::format("did not prove that it holds cluster key {} ({})",
                                                 ours, describe(error)));
  }
  co_await exchange_greetings(greeting);
  co_return co_await settle(std::move(greeting), true);
}

asio::awaitable<Link::Opened> Link::open_as_server() {
  std::error_code error;
  stream_.next_layer().set_option(tcp::no_delay(true), error);
  std::array<char, 1> first{};
  co_await stream_.next_layer().async_receive(asio::buffer(first), tcp::socket::message_peek,
                                              into(error));
  if (error == asio::error::eof) {
    co_await asio::async_write(stream_.next_layer(), asio::buffer(knock_answer), into(error));
    throw LinkError(mailbox_.peer(), "sent nothing");
  }
  co_await stream_.async_handshake(asio::ssl::stream_base::server, into(error));
  if (error || !peer_holds_key(stream_.native_handle())) {
    if (!credentials_.refused_fingerprint) throw LinkError(mailbox_.peer(), "has no cluster key");
    co_await tell_why_refused();
    throw LinkError(mailbox_.peer(),
                    fmt::format("its cluster key is {}, and ours is {}",
                                *credentials_.refused_fingerprint, reactor_.key.fingerprint()));
  }
  const Greeting plain;
  const Frame theirs = co_await exchange_greetings(plain);
  const auto* text = reinterpret_cast<const char*>(theirs.payload.data());
  Greeting client{{text, text + theirs.payload.size()}, theirs.kind != frame_kind::greeting};
  co_return co_await settle(std::move(client), false);
}

asio::awaitable<Frame> Link::exchange_greetings(Greeting ours) {
  Frame greeting{.kind = ours.wants_channel ? frame_kind::channel_greeting : frame_kind::greeting};
  for (const char c : ours.label) greeting.payload.push_back(static_cast<std::byte>(c));
  const auto encoded = encode_frame(greeting, reactor_.options.announced_version);
  try {
    co_await asio::async_write(stream_, asio::buffer(encoded), use_awaitable);
    greeting = co_await read_frame(max_label_bytes);
    if (greeting.kind != frame_kind::greeting && greeting.kind != frame_kind::channel_greeting)
      throw Error("did not start with a greeting");
  } catch (const std::exception&) {
    throw LinkError(mailbox_.peer(), describe(std::current_exception()));
  }
  co_return greeting;
}

asio::awaitable<Link::Opened> Link::settle(Greeting client, bool is_client) {
  Opened opened{std::move(client.label)};
  if (client.wants_channel) {
    opened.channel.emplace(co_await become_channel(is_client));
  } else {
    start_loop(read_loop());
    start_loop(watch_loop());
  }
  co_return opened;
}

// Asio reads ahead, and what it has read would be lost to the channel. So neither end goes on until
// the other is through with the stream: the server says so in a frame, and the client in a bare
// byte.
asio::awaitable<Channel> Link::become_channel(bool is_client) {
  std::array<char, 1> mark{};
  try {
    if (is_client) {
      co_await read_frame(0);
      co_await asio::async_write(stream_.next_layer(), asio::buffer(mark), use_awaitable);
    } else {
      const auto done = encode_frame({.kind = frame_kind::channel_greeting});
      co_await asio::async_write(stream_, asio::buffer(done), use_awaitable);
      co_await asio::async_read(stream_.next_layer(), asio::buffer(mark), use_awaitable);
    }
    co_return Channel(Descriptor(stream_.next_layer().release()), *stream_.native_handle());
  } catch (const std::exception&) {
    throw LinkError(mailbox_.peer(), describe(std::current_exception()));
  }
}

void Link::start_loop(asio::awaitable<void> loop) {
  asio::co_spawn(reactor_.io, std::move(loop),
                 [self = shared_from_this()](const std::exception_ptr& failure) {
                   if (failure) self->abort(describe(failure));
                 });
}

asio::awaitable<Frame> Link::read_frame(Bytes limit) {
  // Any byte is a sign of life, so that a large frame on a slow link is not a silence.
  const auto until_full = [this](const std::error_code& error, std::size_t /*so_far*/) {
    silent_ticks_ = 0;
    return error ? 0 : std::size_t{1} << 16;
  };
  FrameHeader header;
  co_await asio::async_read(stream_, asio::buffer(&header, sizeof header), until_full,
                            use_awaitable);
  header.check(limit);
  Frame frame{header.kind, header.epoch, std::vector<std::byte>(header.length)};
  if (header.length > 0) {
    co_await asio::async_read(stream_, asio::buffer(frame.payload), until_full, use_awaitable);
  }
  co_return frame;
}

asio::awaitable<void> Link::read_loop() {
  for (;;) {
    Frame frame = co_await read_frame(max_payload_bytes);
    if (frame.kind != frame_kind::heartbeat) mailbox_.deliver(std::move(frame));
  }
}

asio::awaitable<void> Link::watch_loop() {
  while (!closing_ && !aborted_) co_await keep_watch(timeout_);
  if (aborted_) co_return;
  // Not the link's own timeout, which may be minutes: the process waits for this before it exits.
  ticker_.expires_after(ticks(reactor_.options.timeout / 5));
  co_await ticker_.async_wait(use_awaitable);
  throw Error("closed");
}

// Sends heartbeats and listens for the peer's, until the link ends or gets another timeout.
// Counts ticks and not time: when this process is the one that stalled, the peer is not blamed.
asio::awaitable<void> Link::keep_watch(Seconds timeout) {
  const Clock::duration period = ticks(timeout / ticks_per_timeout);
  auto due = Clock::now();
  silent_ticks_ = 0;
  for (int tick = 0;; tick = (tick + 1) % ticks_per_heartbeat) {
    if (tick == 0 && !writing_) start_write(encode_frame({.kind = frame_kind::heartbeat}));
    // Small delays do not add up, and ticks missed in a stall are not made up for.
    const auto now = Clock::now();
    due = (now < due + period ? due : now) + period;
    ticker_.expires_at(due);
    std::error_code interrupted;
    co_await ticker_.async_wait(into(interrupted));
    if (interrupted || closing_ || aborted_ || timeout_ != timeout) co_return;
    if (++silent_ticks_ >= max_silent_ticks) throw Error("silent for {}", format_duration(timeout));
  }
}

void Link::write_next() {
  if (writing_ || aborted_) return;
  if (auto encoded = mailbox_.next_to_send()) {
    start_write(std::move(*encoded));
  } else if (closing_) {
    // Closing outright could reset the connection, and lose what the peer has yet to read.
    std::error_code ignored;
    stream_.next_layer().shutdown(tcp::socket::shutdown_send, ignored);
  }
}

void Link::start_write(std::vector<std::byte> encoded) {
  writing_ = std::move(encoded);
  asio::async_write(stream_, asio::buffer(*writing_),
                    [self = shared_from_this()](const std::error_code& error, std::size_t) {
                      // After an error the read loop fails too, once it has read what did arrive.
                      if (error) return;
                      self->writing_.reset();
                      self->write_next();
                    });
}

void Link::send(const Frame& frame) {
  mailbox_.post(encode_frame(frame));
  asio::post(reactor_.io, [self = shared_from_this()] { self->write_next(); });
}

void Link::close() {
  mailbox_.close();
  asio::post(reactor_.io, [self = shared_from_this()] {
    if (std::exchange(self->closing_, true)) return;
    self->ticker_.cancel();
    self->write_next();
  });
}

void Link::set_timeout(Seconds timeout) {
  if (!(timeout.count() > 0 && timeout <= longest_timeout))
    throw Error("a timeout must be above zero and at most a day, not {} s", timeout.count());
  asio::post(reactor_.io, [self = shared_from_this(), timeout] {
    if (self->closing_ || self->timeout_ == timeout) return;
    self->timeout_ = timeout;
    self->ticker_.cancel();
  });
}

void Link::abort(std::string_view cause) {
  aborted_ = true;
  mailbox_.fail(cause);
  std::error_code ignored;
  stream_.next_layer().close(ignored);
  ticker_.cancel();
}

}  // namespace baton
