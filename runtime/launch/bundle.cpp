#include "runtime/launch/bundle.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <xxhash.h>

#include <array>
#include <bit>

#include "base/subprocess.hpp"
#include "base/temp_dir.hpp"
#include "base/text.hpp"
#include "probe/devices.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr Seconds tool_timeout{600};

fs::path dynamic_loader() {
  Dl_info loader{};
  if (::dladdr(std::bit_cast<void*>(::getauxval(AT_BASE)), &loader) == 0)
    throw Error("this baton cannot find its own libraries, to copy them");
  return loader.dli_fname;
}

// These must match the other machine's kernel module, so they are its own.
bool is_driver(std::string_view library) {
  return library.starts_with("libcuda.so") || library.starts_with("libnvidia-");
}

std::string vector_flags() {
  constexpr auto kinds =
      std::to_array<std::string_view>({"avx", "amx", "fma", "f16c", "bmi", "gfni", "asimd", "fphp",
                                       "atomics", "i8mm", "bf16", "sve", "sme"});
  std::ifstream processors("/proc/cpuinfo");
  std::string line;
  while (std::getline(processors, line) && !line.starts_with("flags") &&
         !line.starts_with("Features")) {
  }
  std::string flags;
  for (const std::string_view flag : split(line, ' ')) {
    if (std::ranges::any_of(kinds, [&](std::string_view kind) { return flag.starts_with(kind); }))
      flags += fmt::format("{} ", flag);
  }
  return flags;
}

}  // namespace

// The loader lists each as "NAME => PATH (ADDRESS)".
void Bundle::add_libraries_of(const fs::path& object) {
  constexpr std::string_view arrow = " => ";
  const std::string listing = output_of({files_.at("baton"), "--list", object}, tool_timeout);
  for (const std::string_view line : split(listing, '\n')) {
    const std::size_t middle = line.find(arrow);
    const std::string_view name = trim(line.substr(0, middle));
    if (middle == line.npos || name.starts_with('/') || is_driver(name)) continue;
    files_.emplace(name, line.substr(0, line.rfind(" (")).substr(middle + arrow.size()));
  }
}

Bundle::Bundle()
    : files_{{"baton", dynamic_loader()}, {"baton.bin", fs::read_symlink("/proc/self/exe")}} {
  add_libraries_of(files_.at("baton.bin"));
  bool has_cpu_variants = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(backend_folder())) {
    const std::string name = entry.path().filename();
    if (entry.is_symlink() || !name.starts_with("libggml-") || !name.ends_with(".so")) continue;
    files_.emplace(name, entry.path());
    has_cpu_variants |= name.starts_with("libggml-cpu-");
    if (!name.starts_with("libggml-cpu-")) add_libraries_of(entry.path());
  }
  if (!has_cpu_variants) cpu_flags_ = vector_flags();
  XXH64_hash_t hash = 0;
  for (const auto& [name, path] : files_) {
    const std::string bytes = read_file(path, 4 * gigabyte);
    hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
  }
  id_ = fmt::format("{:016x}", hash);
}

std::string Bundle::platform() {
  utsname system{};
  ::uname(&system);
  return fmt::format("{} {}", system.sysname, system.machine);
}

std::string Bundle::tar() const {
  const TempDir links;
  std::vector<std::string> command{"tar", "-chf", "-", "-C", links.path()};
  for (const auto& [name, path] : files_) {
    fs::create_symlink(fs::absolute(path), links / name);
    command.push_back("./" + name);
  }
  return output_of(command, tool_timeout);
}

}  // namespace baton
