#include "transport/mailbox.hpp"

namespace baton {
namespace {

constexpr Bytes send_backlog_limit = 64 * megabyte;
constexpr Bytes unread_limit = 4 * max_payload_bytes;

// Long enough for the backlog to cross a 1 Mbit/s link.
constexpr Seconds drain_timeout{600};

Bytes footprint(const Frame& frame) { return sizeof frame + frame.payload.size(); }

}  // namespace

std::string Mailbox::peer() const {
  const std::scoped_lock lock(mutex_);
  return peer_;
}

void Mailbox::name_peer(std::string name) {
  const std::scoped_lock lock(mutex_);
  peer_ = std::move(name);
}

void Mailbox::post(std::vector<std::byte> encoded) {
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return failure_ || outgoing_bytes_ < send_backlog_limit; };
  if (!drained_.wait_for(lock, drain_timeout, has_room)) {
    throw LinkError(peer_, "took no data for " + format_duration(drain_timeout));
  }
  if (failure_) throw LinkError(peer_, *failure_);
  outgoing_bytes_ += encoded.size();
  outgoing_.push_back(std::move(encoded));
}

Frame Mailbox::receive(Seconds timeout) {
  std::unique_lock lock(mutex_);
  const auto ready = [&] { return failure_ || !incoming_.empty(); };
  if (!arrived_.wait_for(lock, timeout, ready)) {
    throw LinkError(peer_, "no reply within " + format_duration(timeout));
  }
  if (incoming_.empty()) throw LinkError(peer_, *failure_);
  Frame frame = std::move(incoming_.front());
  incoming_.pop_front();
  incoming_bytes_ -= footprint(frame);
  return frame;
}

void Mailbox::subscribe(std::function<void(Arrival)> handler) {
  const std::scoped_lock lock(mutex_);
  handler_ = std::move(handler);
  for (Frame& frame : incoming_) handler_(std::move(frame));
  incoming_.clear();
  incoming_bytes_ = 0;
  if (failure_) handler_(LinkError(peer_, *failure_));
}

void Mailbox::close() {
  {
    const std::scoped_lock lock(mutex_);
    handler_ = nullptr;
    incoming_.clear();
    if (!failure_) failure_ = "this side closed the connection";
  }
  arrived_.notify_all();
  drained_.notify_all();
}

bool Mailbox::is_open() const {
  const std::scoped_lock lock(mutex_);
  return !failure_;
}

std::optional<std::vector<std::byte>> Mailbox::next_to_send() {
  const std::scoped_lock lock(mutex_);
  if (outgoing_.empty()) return std::nullopt;
  std::vector<std::byte> encoded = std::move(outgoing_.front());
  outgoing_.pop_front();
  outgoing_bytes_ -= encoded.size();
  drained_.notify_all();
  return encoded;
}

void Mailbox::deliver(Frame frame) {
  std::unique_lock lock(mutex_);
  if (failure_) return;
  if (handler_) return handler_(std::move(frame));
  incoming_bytes_ += footprint(frame);
  incoming_.push_back(std::move(frame));
  if (incoming_bytes_ > unread_limit) {
    throw Error("sent more than {} that nobody asked for", format_bytes(unread_limit));
  }
  lock.unlock();
  arrived_.notify_one();
}

void Mailbox::fail(std::string_view cause) {
  {
    const std::scoped_lock lock(mutex_);
    if (failure_) return;
    failure_ = cause;
    if (handler_) handler_(LinkError(peer_, cause));
  }
  arrived_.notify_all();
  drained_.notify_all();
}

}  // namespace baton
