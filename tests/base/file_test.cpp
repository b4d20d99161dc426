#include "base/file.hpp"

#include <array>

#include "base/read_queue.hpp"
#include "base/temp_dir.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {

TEST_CASE("an atomic file replaces the old one only when committed") {
  const TempDir dir;
  const auto path = dir.write("file", "old");
  const std::string_view content = "new";
  AtomicFile(path).write(std::as_bytes(std::span(content)));
  CHECK_FALSE(AtomicFile(path).commit_if_absent());
  CHECK(read_file(path, 10) == "old");

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(content)));
  file.commit();
  CHECK(read_file(path, 10) == "new");
  CHECK(std::distance(std::filesystem::directory_iterator(dir.path()), {}) == 1);
}

TEST_CASE("reading names the file and what is wrong with it") {
  const TempDir dir;
  const auto path = dir.write("short", "abc");
  std::array<std::byte, 4> buffer{};
  check_refuses([&] { InputFile(path).read(0, buffer); }, {"short", "truncated"});
  check_refuses([&] { InputFile{dir.path()}; }, {"not a regular file"});
  check_refuses([&] { read_file(path, 2); }, {"short", "limit of 2 B"});
  check_refuses([&] { read_file(dir / "absent", 2); }, {"absent", "No such file"});
}

TEST_CASE("sizes and times have three significant digits") {
  CHECK(format_bytes(999) == "999 B");
  CHECK(format_bytes(999'600) == "1.00 MB");
  CHECK(format_bytes(93'077'724'536) == "93.1 GB");
  CHECK(format_duration(Seconds(0.0314)) == "31.4 ms");
  CHECK(format_duration(Seconds(1234)) == "1234 s");
}

TEST_CASE("queued reads give their bytes, or say why not, whether or not the kernel takes them") {
  const TempDir dir;
  const UncachedFile file(dir.write("file", std::string(9000, 'a') + "xyz"));
  for (const int capacity : {8, 0}) {
    const AlignedMemory room = aligned_memory(2 * UncachedFile::room_for(100));
    ReadQueue::Read whole{&file, 9000, 3, room.get()};
    ReadQueue::Read beyond{&file, 9000, 100, &room[UncachedFile::room_for(100)]};
    const ReadQueue queue(capacity);
    for (std::size_t ended = queue.start(std::array{&whole, &beyond}).size(); ended < 2;)
      ended += queue.wait().size();
    CHECK(whole.failure.empty());
    CHECK(room[UncachedFile::lead_of(9000) + 2] == std::byte{'z'});
    check_mentions(beyond.failure, {"has become shorter"});
  }
}

}  // namespace baton::testing
