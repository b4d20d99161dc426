// Drives a target from libFuzzer. `--write-seeds FOLDER` starts a corpus instead.

#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "base/file.hpp"
#include "tests/fuzz/target.hpp"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses the names

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  if (*count != 3 || std::string_view((*arguments)[1]) != "--write-seeds") return 0;
  const std::filesystem::path folder = (*arguments)[2];
  int number = 0;
  for (const std::string& seed : baton::fuzz::seeds()) {
    baton::AtomicFile file(folder / fmt::format("seed-{}", number++));
    file.write(std::as_bytes(std::span(seed)));
    file.commit();
  }
  std::_Exit(EXIT_SUCCESS);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    baton::fuzz::consume({reinterpret_cast<const char*>(data), size});
  } catch (const baton::Error&) {
    return 0;  // a refusal is a right answer
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming)
