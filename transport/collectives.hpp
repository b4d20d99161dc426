#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace baton {

enum class Reduction : std::uint8_t { sum, max, min, product };
enum class Scalar : std::uint8_t { f32, f64, i32, i64 };

// Numbers to reduce where they lie. Integers wrap around.
struct Numbers {
  Numbers(std::span<float> all) : Numbers(Scalar::f32, all) {}
  Numbers(std::span<double> all) : Numbers(Scalar::f64, all) {}
  Numbers(std::span<std::int32_t> all) : Numbers(Scalar::i32, all) {}
  Numbers(std::span<std::int64_t> all) : Numbers(Scalar::i64, all) {}

  Scalar type;
  std::size_t size_of_one;
  std::size_t count;
  std::span<std::byte> bytes;

 private:
  template <typename T>
  Numbers(Scalar of_type, std::span<T> all)
      : type(of_type),
        size_of_one(sizeof(T)),
        count(all.size()),
        bytes(std::as_writable_bytes(all)) {}
};

// What the ranks of a group do together. All must make the same calls in the same order, with equal
// sizes, each from one thread at a time. A call returns with its result in place.
//
// When a rank is lost, every call that waits throws LinkError, naming it, and so does every later
// one. The buffers then hold partial results.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Every rank gets the same bits.
  virtual void all_reduce(Numbers numbers, Reduction how) = 0;

  virtual void broadcast(std::span<std::byte> bytes, int root) = 0;

  // These two take one equal part for each rank, in rank order. The first fills in the others'
  // parts. The second reduces the rank's own part, and leaves the others' undefined.
  virtual void all_gather(std::span<std::byte> parts) = 0;
  virtual void reduce_scatter(Numbers parts, Reduction how) = 0;

  // Only the two ranks take part. A send may wait for its receive.
  virtual void send(std::span<const std::byte> bytes, int to) = 0;
  virtual void receive(std::span<std::byte> bytes, int from) = 0;

  // Returns once every rank has entered it.
  virtual void barrier() = 0;
};

// Stretches of memory that are sent as one.
using Regions = std::vector<std::span<std::byte>>;

// Collectives whose buffers are in a GPU's memory.
class DeviceCollectives : public Collectives {
 public:
  // Copies the regions within the device, and sends the copy without waiting for the receiver.
  virtual void post(const Regions& regions, int to) = 0;

  // Takes one post(), of the same size in all, into regions of the device or the host.
  virtual void collect(const Regions& regions, int from) = 0;
};

// The ways in which one rank reaches the others. It borrows from their ProcessGroup.
struct Partners {
  Collectives* host = nullptr;
  DeviceCollectives* device = nullptr;  // null unless every rank has a GPU of its own
};

}  // namespace baton
