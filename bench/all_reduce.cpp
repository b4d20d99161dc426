// Times an all-reduce of floats from 4 KB to 64 MB, as one rank of an `mpirun`: Open MPI's,
// baton's, and the encryption that is part of baton's. docs/performance.md has the command.

#include <mpi.h>
#include <openssl/evp.h>

#include <algorithm>

#include "transport/process_group.hpp"

using namespace baton;

namespace {

constexpr int turns = 9;

// A rank encrypts what it sends and decrypts what it gets, in records of this size.
void cipher(std::span<float> numbers, std::size_t bytes, EVP_CIPHER_CTX* context) {
  std::array<unsigned char, 16384> record{};
  const auto* plain = reinterpret_cast<const unsigned char*>(numbers.data());
  for (std::size_t done = 0; done < bytes; done += record.size()) {
    int length = static_cast<int>(std::min(record.size(), numbers.size_bytes()));
    EVP_EncryptInit_ex(context, nullptr, nullptr, nullptr, record.data());
    EVP_EncryptUpdate(context, record.data(), &length, plain + done % numbers.size_bytes(), length);
    EVP_EncryptFinal_ex(context, record.data(), &length);
  }
}

// The median time of each task, taking turns.
template <std::size_t Count>
std::array<Seconds, Count> time_each(const std::array<std::function<void()>, Count>& tasks,
                                     int repeats) {
  std::array<std::array<Seconds, turns>, Count> times{};
  for (int turn = 0; turn < turns; ++turn) {
    for (std::size_t task = 0; task < Count; ++task) {
      MPI_Barrier(MPI_COMM_WORLD);
      const Instant start = Clock::now();
      for (int i = 0; i < repeats; ++i) tasks[task]();
      times[task][turn] = (Clock::now() - start) / repeats;
    }
  }
  std::array<Seconds, Count> medians{};
  std::ranges::transform(times, medians.begin(), [](auto all) {
    std::ranges::sort(all);
    return all[turns / 2];
  });
  return medians;
}

void compare(Collectives& group, std::size_t bytes, EVP_CIPHER_CTX* context) {
  // Multiples of 1/64, whose sums are exact in any order.
  std::vector<float> ours(bytes / sizeof(float));
  for (std::size_t i = 0; i < ours.size(); ++i)
    ours[i] = static_cast<float>((i * 7919 + std::size_t{104729} * group.rank()) % 4001) / 64;
  std::vector<float> theirs = ours;
  const auto count = static_cast<int>(ours.size());
  const std::size_t others = group.size() - 1;
  const std::size_t sent =
      others * (bytes * others <= 256 << 10 ? bytes : 2 * bytes / group.size());
  const std::array<std::function<void()>, 3> tasks{
      [&] {
        MPI_Allreduce(MPI_IN_PLACE, theirs.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      },
      [&] { group.all_reduce(std::span(ours), Reduction::sum); },
      [&] {
        for (int direction = 0; direction < 2; ++direction) cipher(ours, sent, context);
      }};
  tasks[0]();
  tasks[1]();
  if (ours != theirs) throw Error("the sums of {} bytes differ", bytes);
  const auto [mpi, own, encryption] =
      time_each(tasks, static_cast<int>(std::clamp<std::size_t>((32 << 20) / bytes, 1, 1000)));
  if (group.rank() > 0) return;
  fmt::print("{:>8} KiB {:>10} {:>10} {:>6.2f} {:>10}  equal\n", bytes >> 10, format_duration(mpi),
             format_duration(own), own / mpi, format_duration(encryption));
}

void run() {
  GroupSpec spec{.id = "bench"};
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &spec.rank);
  std::string key = ClusterKey::generate().text();
  MPI_Bcast(key.data(), static_cast<int>(key.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
  Network network(ClusterKey::parse(key, "rank 0"));
  Listener listener(network, {"127.0.0.1", 0});
  std::vector<std::uint16_t> ports(size);
  MPI_Allgather(&listener.address().port, 1, MPI_UINT16_T, ports.data(), 1, MPI_UINT16_T,
                MPI_COMM_WORLD);
  for (const std::uint16_t port : ports) spec.members.push_back({"127.0.0.1", port});
  ProcessGroup group(network, listener, spec);

  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context(
      EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const std::array<unsigned char, 16> any_key{};
  EVP_EncryptInit_ex(context.get(), EVP_aes_128_gcm(), nullptr, any_key.data(), nullptr);
  if (spec.rank == 0) {
    fmt::print("{:>12} {:>10} {:>10} {:>6} {:>10}\n", "size", "Open MPI", "baton", "ratio",
               "encryption");
  }
  for (const std::size_t kib : {4, 8, 16, 32, 64, 256, 1024, 4096, 16384, 65536})
    compare(group.host(), kib << 10, context.get());
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  run();
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
