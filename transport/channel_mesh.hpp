#pragma once

#include <array>
#include <map>
#include <vector>

#include "transport/channel.hpp"
#include "transport/group_watch.hpp"

namespace baton {

// A channel to every other rank, and the one loop that moves bytes over all of them at once.
class ChannelMesh {
 public:
  // Goes ahead of each message, so that ranks in different operations find out.
  struct Header {
    std::uint32_t operation = 0;
    std::uint32_t detail = 0;  // the root, or the type and the reduction
    std::uint64_t bytes = 0;   // of the whole operation

    bool operator==(const Header&) const = default;
  };

  ChannelMesh(std::map<int, Channel> channels, GroupWatch& watch)
      : channels_(std::move(channels)), watch_(watch) {}

  // These add to the next run(), at most one of each for a rank.
  void add_send(int to, std::span<const std::byte> bytes);
  void add_receive(int from, std::span<std::byte> into);

  // Returns once all is sent and received. It polls for a moment before it sleeps.
  void run(const Header& header);

 private:
  struct Send {
    int to;
    std::span<const std::byte> rest;
    std::size_t header_done = 0;
  };
  struct Receive {
    int from;
    std::span<std::byte> rest;
    Header header;
    std::size_t header_done = 0;
  };

  // Each is true once its message is complete.
  bool advance(Send& send, const Header& header);
  bool advance(Receive& receive, const Header& header);
  void advance_all(const Header& header);
  void sleep();

  std::map<int, Channel> channels_;
  GroupWatch& watch_;
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
  std::size_t moved_bytes_ = 0;
};

}  // namespace baton
