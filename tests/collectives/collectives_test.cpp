// The suite that every back end passes.

#include <algorithm>
#include <atomic>
#include <latch>
#include <random>
#include <thread>

#include "tests/collectives/back_end.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// The last is sent round the ring, in more than one segment where there are two ranks.
constexpr std::array<std::size_t, 4> counts{0, 1, 1001, 270'001};

void for_each_size(const std::function<void(Collectives&)>& body) {
  for (const int size : {1, 2, 3, 5}) {
    if (size <= most_ranks())
      Ranks{size}.run([&](ProcessGroup& group) { body(collectives_of(group)); });
  }
}

// Small whole numbers, whose sums and products are exact in any order.
template <typename T>
std::vector<T> numbers_of(int rank, std::size_t count) {
  std::minstd_rand random(rank + 1);
  std::vector<T> numbers(count);
  for (T& number : numbers) number = static_cast<T>(static_cast<int>(random() % 9) - 4);
  return numbers;
}

template <typename T>
std::vector<T> reduced(int size, std::size_t count, Reduction how) {
  std::vector<T> result = numbers_of<T>(0, count);
  for (int rank = 1; rank < size; ++rank) {
    std::ranges::transform(result, numbers_of<T>(rank, count), result.begin(), [&](T a, T b) {
      if (how == Reduction::sum) return a + b;
      if (how == Reduction::product) return a * b;
      return how == Reduction::max ? std::max(a, b) : std::min(a, b);
    });
  }
  return result;
}

template <typename T>
void on_numbers(std::vector<T>& numbers, const auto& use) {
  in_its_memory(std::as_writable_bytes(std::span(numbers)), [&](std::span<std::byte> bytes) {
    use(std::span(reinterpret_cast<T*>(bytes.data()), numbers.size()));
  });
}

void on_bytes(std::vector<float>& numbers, const std::function<void(std::span<std::byte>)>& use) {
  in_its_memory(std::as_writable_bytes(std::span(numbers)), use);
}

template <typename T>
void check_all_reduce(Collectives& group, std::size_t count, Reduction how) {
  std::vector<T> numbers = numbers_of<T>(group.rank(), count);
  on_numbers(numbers, [&](std::span<T> own) { group.all_reduce(own, how); });
  CHECK(numbers == reduced<T>(group.size(), count, how));
}

}  // namespace

TEST_CASE("an all-reduce gives every rank the sum, maximum, minimum or product") {
  for_each_size([](Collectives& group) {
    for (const std::size_t count : counts) check_all_reduce<float>(group, count, Reduction::sum);
    for (const auto how : {Reduction::sum, Reduction::max, Reduction::min, Reduction::product}) {
      check_all_reduce<float>(group, 37, how);
      check_all_reduce<double>(group, 37, how);
      check_all_reduce<std::int32_t>(group, 37, how);
      check_all_reduce<std::int64_t>(group, 37, how);
    }
    check_all_reduce<std::int64_t>(group, 40'001, Reduction::min);
  });
}

TEST_CASE("sums that round have the same bits on every rank") {
  for_each_size([](Collectives& group) {
    for (const std::size_t count : {999, 70'000}) {
      std::minstd_rand random(group.rank() + 1);
      std::vector<float> own(count);
      std::ranges::generate(own, [&] { return std::normal_distribution<float>()(random); });
      on_numbers(own, [&](std::span<float> all) { group.all_reduce(all, Reduction::sum); });
      std::vector<float> first = own;
      on_bytes(first, [&](std::span<std::byte> bytes) { group.broadcast(bytes, 0); });
      CHECK(own == first);
    }
  });
}

TEST_CASE("a broadcast from any root reaches all") {
  for_each_size([](Collectives& group) {
    for (int root = 0; root < group.size(); ++root) {
      const std::size_t count = counts.at(counts.size() - 1 - root % counts.size());
      std::vector<float> numbers = numbers_of<float>(group.rank(), count);
      on_bytes(numbers, [&](std::span<std::byte> bytes) { group.broadcast(bytes, root); });
      CHECK(numbers == numbers_of<float>(root, count));
    }
  });
}

TEST_CASE("a reduce-scatter and then an all-gather make an all-reduce") {
  for_each_size([](Collectives& group) {
    for (const std::size_t each : {0, 7, 140'000}) {
      std::vector<float> numbers = numbers_of<float>(group.rank(), each * group.size());
      on_numbers(numbers, [&](std::span<float> all) { group.reduce_scatter(all, Reduction::sum); });
      on_bytes(numbers, [&](std::span<std::byte> all) { group.all_gather(all); });
      CHECK(numbers == reduced<float>(group.size(), numbers.size(), Reduction::sum));
    }
  });
}

TEST_CASE("a message passes from rank to rank, and nobody leaves a barrier early") {
  std::array<std::atomic<int>, 6> entered{};  // by the group's size
  for_each_size([&](Collectives& group) {
    std::vector<float> numbers = numbers_of<float>(group.rank(), counts.back());
    on_bytes(numbers, [&](std::span<std::byte> bytes) {
      if (group.rank() > 0) group.receive(bytes, group.rank() - 1);
      if (group.rank() + 1 < group.size()) group.send(bytes, group.rank() + 1);
    });
    CHECK(numbers == numbers_of<float>(0, counts.back()));
    if (group.rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ++entered.at(group.size());
    group.barrier();
    CHECK(entered.at(group.size()) == group.size());
  });
}

TEST_CASE("a split orders each colour's ranks by key, and leaves out a negative colour") {
  const int size = std::min(5, most_ranks());
  Ranks{size}.run([&](ProcessGroup& whole) {
    const int rank = whole.host().rank();
    const auto colour = [](int of) { return of == 3 ? -1 : of % 2; };
    const auto part = whole.split(colour(rank), -rank);
    REQUIRE((part == nullptr) == (rank == 3));
    std::vector<float> expected;
    for (int other = size - 1; other >= 0; --other) {
      if (colour(other) == colour(rank)) expected.push_back(static_cast<float>(other));
    }
    if (part) {
      std::vector<float> all(part->host().size(), static_cast<float>(rank));
      on_bytes(all, [&](std::span<std::byte> bytes) { collectives_of(*part).all_gather(bytes); });
      CHECK(all == expected);
    }
    collectives_of(whole).barrier();
  });
}

TEST_CASE("a rank or a size that does not suit the group is refused, and the group goes on") {
  Ranks{std::min(2, most_ranks())}.run([](ProcessGroup& whole) {
    Collectives& group = collectives_of(whole);
    check_refuses<Error>([&] { group.broadcast({}, 7); }, {"rank 7"});
    check_refuses<Error>([&] { group.send({}, group.rank()); }, {"itself"});
    std::array<std::byte, 3> odd{};
    if (group.size() > 1) check_refuses<Error>([&] { group.all_gather(odd); }, {"equal parts"});
    group.barrier();
  });
}

TEST_CASE("a rank that leaves ends the operation on all the others, which name it") {
  if (most_ranks() < 2) return;
  Ranks ranks{std::min(3, most_ranks()), [](GroupSpec& spec) { spec.silence = Seconds(0.5); }};
  ranks.run([&](ProcessGroup& whole) {
    Collectives& group = collectives_of(whole);
    if (group.rank() == 1) return;
    for (int attempt = 0; attempt < 2; ++attempt)
      check_refuses<LinkError>([&] { group.barrier(); }, {ranks.members[1].text(), "left"});
  });
}

TEST_CASE("a rank that lives but never takes part is waited for only so long") {
  if (most_ranks() < 2) return;
  std::latch refused(1);
  Ranks ranks{2, [](GroupSpec& spec) { spec.patience = Seconds(most_ranks() > 8 ? 0.5 : 20); }};
  ranks.run([&](ProcessGroup& whole) {
    Collectives& group = collectives_of(whole);
    if (group.rank() == 1) return refused.wait();
    check_refuses<LinkError>([&] { group.barrier(); }, {ranks.members[1].text(), "take part"});
    refused.count_down();
  });
}

}  // namespace baton::testing
