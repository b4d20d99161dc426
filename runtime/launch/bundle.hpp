#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace baton {

// The running program with every library that it needs and the loader of those, which together run
// on any Linux of this architecture. In one folder, `baton` is the loader and `baton.bin` the
// program. Throws Error.
class Bundle {
 public:
  Bundle();

  const std::string& id() const { return id_; }  // a hash of its files

  // What `uname -sm` must say.
  static std::string platform();

  // The flags in /proc/cpuinfo on which a build for this CPU alone may depend, between spaces.
  const std::string& cpu_flags() const { return cpu_flags_; }

  std::string tar() const;

 private:
  void add_libraries_of(const std::filesystem::path& object);

  std::map<std::string, std::filesystem::path> files_;  // by their names in the folder
  std::string id_;
  std::string cpu_flags_;
};

}  // namespace baton
