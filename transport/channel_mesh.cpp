#include "transport/channel_mesh.hpp"

#include <algorithm>
#include <thread>

namespace baton {
namespace {

constexpr int sleep_milliseconds = 20;  // between looks at the watch

}  // namespace

void ChannelMesh::add_send(int to, std::span<const std::byte> bytes) {
  sends_.push_back({to, bytes});
}

void ChannelMesh::add_receive(int from, std::span<std::byte> into) {
  receives_.push_back({from, into});
}

bool ChannelMesh::advance(Send& send, const Header& header) try {
  Channel& channel = channels_.at(send.to);
  send.header_done += channel.write(std::as_bytes(std::span(&header, 1)).subspan(send.header_done));
  if (send.header_done == sizeof header) send.rest = send.rest.subspan(channel.write(send.rest));
  moved_bytes_ += channel.flush();
  return send.header_done == sizeof header && send.rest.empty() && channel.is_flushed();
} catch (const Error& error) {
  watch_.fail_for_loss(send.to, error.what());
}

bool ChannelMesh::advance(Receive& receive, const Header& header) {
  Channel& channel = channels_.at(receive.from);
  const auto read = [&](std::span<std::byte> into) {
    try {
      const std::size_t count = channel.read(into);
      moved_bytes_ += count;
      return count;
    } catch (const Error& error) {
      watch_.fail_for_loss(receive.from, error.what());
    }
  };
  const auto header_bytes = std::as_writable_bytes(std::span(&receive.header, 1));
  receive.header_done += read(header_bytes.subspan(receive.header_done));
  if (receive.header_done < sizeof header) return false;
  if (receive.header != header)
    watch_.fail(receive.from, "is in another group operation, or in one of another size");
  receive.rest = receive.rest.subspan(read(receive.rest));
  return receive.rest.empty();
}

void ChannelMesh::advance_all(const Header& header) {
  const auto drop_complete = [&](auto& messages) {
    for (auto one = messages.begin(); one != messages.end();)
      one = advance(*one, header) ? messages.erase(one) : one + 1;
  };
  drop_complete(sends_);
  drop_complete(receives_);
}

void ChannelMesh::sleep() {
  std::vector<pollfd> sockets;
  sockets.reserve(sends_.size() + receives_.size());
  for (const Send& send : sends_) sockets.push_back(channels_.at(send.to).awaited(false));
  for (const Receive& one : receives_) sockets.push_back(channels_.at(one.from).awaited(true));
  ::poll(sockets.data(), sockets.size(), sleep_milliseconds);
}

void ChannelMesh::run(const Header& header) try {
  watch_.check();
  for (Instant progress = Clock::now();;) {
    const std::size_t before = moved_bytes_;
    advance_all(header);
    if (sends_.empty() && receives_.empty()) return;
    if (moved_bytes_ != before) {
      progress = Clock::now();
    } else if (Clock::now() - progress < polling_time) {
      std::this_thread::yield();  // the rank that it waits for may need this core
    } else {
      watch_.check(receives_.empty() ? sends_.front().to : receives_.front().from, progress);
      sleep();
    }
  }
} catch (const LinkError&) {
  sends_.clear();
  receives_.clear();
  throw;
}

}  // namespace baton
