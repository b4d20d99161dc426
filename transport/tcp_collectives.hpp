#pragma once

#include "transport/channel_mesh.hpp"
#include "transport/collectives.hpp"

namespace baton {

// Collectives on host memory, computed on the caller's thread. Small messages go straight to every
// rank, in one round. Large ones go round a ring, so that a rank sends each byte twice at most.
class TcpCollectives final : public Collectives {
 public:
  // `channels` has one for every rank but this one.
  TcpCollectives(int rank, std::map<int, Channel> channels, GroupWatch& watch)
      : rank_(rank),
        size_(static_cast<int>(channels.size()) + 1),
        mesh_(std::move(channels), watch) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void all_reduce(Numbers numbers, Reduction how) override;
  void broadcast(std::span<std::byte> bytes, int root) override;
  void all_gather(std::span<std::byte> parts) override;
  void reduce_scatter(Numbers parts, Reduction how) override;
  void send(std::span<const std::byte> bytes, int to) override;
  void receive(std::span<std::byte> bytes, int from) override;
  void barrier() override;

 private:
  using Header = ChannelMesh::Header;
  using Parts = std::vector<std::span<std::byte>>;  // by rank

  int around(int steps) const { return (rank_ + steps + size_) % size_; }
  bool is_small(std::size_t bytes_to_each) const;
  std::span<std::byte> scratch(std::size_t bytes);
  Parts divide(std::span<std::byte> bytes, std::size_t grain) const;

  void reduce_directly(const Header& header, const Parts& parts, Scalar type, Reduction how);
  void reduce_round_ring(const Header& header, const Parts& parts, Scalar type, Reduction how);
  void gather_round_ring(const Header& header, const Parts& parts);

  int rank_;
  int size_;
  ChannelMesh mesh_;
  std::vector<std::byte> scratch_;
};

// These throw Error, before anything is sent.
void check_rank(const Collectives& group, int rank);
void check_other_rank(const Collectives& group, int rank);
void check_divisible(const Collectives& group, std::size_t count);

}  // namespace baton
