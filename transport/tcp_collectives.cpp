#include "transport/tcp_collectives.hpp"

#include <algorithm>

#include "transport/reduce.hpp"

namespace baton {
namespace {

// What a rank may send in all, in one round, before a ring's extra rounds cost less.
constexpr std::size_t most_direct_bytes = 256 << 10;  // planner/links.cpp prices by the same

// Of a part, in one step of the ring: it is still in cache when it is reduced and sent on.
constexpr std::size_t segment_bytes = 512 << 10;

enum class Operation : std::uint8_t { all_reduce, broadcast, gather, scatter, message, barrier };

ChannelMesh::Header header_of(Operation operation, std::size_t bytes, int detail = 0) {
  return {static_cast<std::uint32_t>(operation), static_cast<std::uint32_t>(detail), bytes};
}

ChannelMesh::Header header_of(Operation operation, const Numbers& numbers, Reduction how) {
  return header_of(operation, numbers.bytes.size(),
                   static_cast<int>(numbers.type) << 8 | static_cast<int>(how));
}

// Calls `work` with the first segment of every part, then the second, and so on.
void by_segments(const Regions& parts, const auto& work) {
  const std::size_t longest = std::ranges::max(parts, {}, &std::span<std::byte>::size).size();
  Regions segments(parts.size());
  for (std::size_t begin = 0; begin < longest; begin += segment_bytes) {
    std::ranges::transform(parts, segments.begin(), [&](std::span<std::byte> part) {
      part = part.subspan(std::min(begin, part.size()));
      return part.first(std::min(segment_bytes, part.size()));
    });
    work(segments);
  }
}

}  // namespace

void check_rank(const Collectives& group, int rank) {
  if (rank < 0 || rank >= group.size())
    throw Error("rank {} is not in a group of {}", rank, group.size());
}

void check_other_rank(const Collectives& group, int rank) {
  check_rank(group, rank);
  if (rank == group.rank()) throw Error("rank {} cannot send to itself", rank);
}

void check_divisible(const Collectives& group, std::size_t count) {
  if (count % group.size() != 0)
    throw Error("a buffer of {} does not make {} equal parts", count, group.size());
}

bool TcpCollectives::is_small(std::size_t bytes_to_each) const {
  return bytes_to_each * (size_ - 1) <= most_direct_bytes;
}

std::span<std::byte> TcpCollectives::scratch(std::size_t bytes) {
  if (scratch_.size() < bytes) scratch_.resize(bytes);
  return std::span(scratch_).first(bytes);
}

TcpCollectives::Parts TcpCollectives::divide(std::span<std::byte> bytes, std::size_t grain) const {
  const auto cut = [&](int rank) { return bytes.size() / grain * rank / size_ * grain; };
  Parts parts(size_);
  for (int rank = 0; rank < size_; ++rank)
    parts[rank] = bytes.subspan(cut(rank), cut(rank + 1) - cut(rank));
  return parts;
}

// Each rank is sent its part. Reducing in rank order gives equal parts equal bits everywhere.
void TcpCollectives::reduce_directly(const Header& header, const Parts& parts, Scalar type,
                                     Reduction how) {
  const std::span<std::byte> own = parts[rank_];
  const std::span<std::byte> arrivals = scratch(own.size() * size_);
  const auto term = [&](int rank) {
    return rank == rank_ ? own : arrivals.subspan(rank * own.size(), own.size());
  };
  for (int step = 1; step < size_; ++step) {
    mesh_.add_send(around(step), parts[around(step)]);
    mesh_.add_receive(around(-step), term(around(-step)));
  }
  mesh_.run(header);
  for (int rank = 1; rank < size_; ++rank)
    reduce(type, how, term(0), term(rank), rank + 1 < size_ ? term(0) : own);
}

// Each part starts at the rank after its owner, and gains a term at every step.
void TcpCollectives::reduce_round_ring(const Header& header, const Parts& parts, Scalar type,
                                       Reduction how) {
  for (int step = 1; step < size_; ++step) {
    const std::span<std::byte> next = parts[around(-step - 1)];
    const std::span<std::byte> arrival = scratch(next.size());
    mesh_.add_send(around(1), parts[around(-step)]);
    mesh_.add_receive(around(-1), arrival);
    mesh_.run(header);
    reduce(type, how, arrival, next, next);
  }
}

void TcpCollectives::gather_round_ring(const Header& header, const Parts& parts) {
  for (int step = 1; step < size_; ++step) {
    mesh_.add_send(around(1), parts[around(1 - step)]);
    mesh_.add_receive(around(-1), parts[around(-step)]);
    mesh_.run(header);
  }
}

void TcpCollectives::all_reduce(Numbers numbers, Reduction how) {
  const Header header = header_of(Operation::all_reduce, numbers, how);
  if (is_small(numbers.bytes.size()))
    return reduce_directly(header, Parts(size_, numbers.bytes), numbers.type, how);
  by_segments(divide(numbers.bytes, numbers.size_of_one), [&](const Parts& segments) {
    reduce_round_ring(header, segments, numbers.type, how);
    gather_round_ring(header, segments);
  });
}

void TcpCollectives::reduce_scatter(Numbers parts, Reduction how) {
  check_divisible(*this, parts.count);
  const Header header = header_of(Operation::scatter, parts, how);
  const Parts each = divide(parts.bytes, parts.size_of_one);
  if (is_small(each.front().size())) return reduce_directly(header, each, parts.type, how);
  by_segments(each,
              [&](const Parts& segments) { reduce_round_ring(header, segments, parts.type, how); });
}

void TcpCollectives::all_gather(std::span<std::byte> parts) {
  check_divisible(*this, parts.size());
  const Header header = header_of(Operation::gather, parts.size());
  const Parts each = divide(parts, 1);
  if (!is_small(each.front().size())) return gather_round_ring(header, each);
  for (int step = 1; step < size_; ++step) {
    mesh_.add_send(around(step), each[rank_]);
    mesh_.add_receive(around(-step), each[around(-step)]);
  }
  mesh_.run(header);
}

// A large message is dealt out in parts, which the ranks then gather.
void TcpCollectives::broadcast(std::span<std::byte> bytes, int root) {
  check_rank(*this, root);
  const Header header = header_of(Operation::broadcast, bytes.size(), root);
  const bool is_whole = is_small(bytes.size()) || size_ == 2;
  const Parts parts = is_whole ? Parts(size_, bytes) : divide(bytes, 1);
  for (int step = 1; rank_ == root && step < size_; ++step)
    mesh_.add_send(around(step), parts[around(step)]);
  if (rank_ != root) mesh_.add_receive(root, parts[rank_]);
  mesh_.run(header);
  if (!is_whole) gather_round_ring(header, parts);
}

void TcpCollectives::send(std::span<const std::byte> bytes, int to) {
  check_other_rank(*this, to);
  mesh_.add_send(to, bytes);
  mesh_.run(header_of(Operation::message, bytes.size()));
}

void TcpCollectives::receive(std::span<std::byte> bytes, int from) {
  check_other_rank(*this, from);
  mesh_.add_receive(from, bytes);
  mesh_.run(header_of(Operation::message, bytes.size()));
}

void TcpCollectives::barrier() {
  reduce_directly(header_of(Operation::barrier, 0), Parts(size_), Scalar::i32, Reduction::sum);
}

}  // namespace baton
