#pragma once

#include <list>

#include "base/subprocess.hpp"
#include "base/temp_dir.hpp"
#include "tests/support/mentions.hpp"
#include "tests/transport/raw_socket.hpp"

namespace baton::testing {

inline constexpr Seconds patience{120};

// A user with a key, a cache and a folder of their own, who runs the baton program.
class User {
 public:
  const TempDir& dir() const { return dir_; }

  std::vector<std::string> command(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(),
                     {"/usr/bin/env", "--chdir", dir_.path(), "--unset=SLURM_JOB_NODELIST",
                      "XDG_CONFIG_HOME=" + (dir_ / "config").string(),
                      "XDG_STATE_HOME=" + (dir_ / "state").string(),
                      "XDG_CACHE_HOME=" + (dir_ / "cache").string(),
                      "PATH=" + (dir_ / "bin").string() + ":/usr/bin:/bin", BATON_PROGRAM});
    return arguments;
  }

  Subprocess::Exit run(const std::vector<std::string>& arguments) const {
    return Subprocess(command(arguments)).wait(after(patience)).value();
  }

  std::string output_of(const std::vector<std::string>& arguments) const {
    const Subprocess::Exit exit = run(arguments);
    REQUIRE_MESSAGE(exit.code == 0, exit.errors);
    return exit.output;
  }

  // Writes cluster.toml, with a node for each entry of `nodes`, which holds its other keys.
  void write_cluster(const std::string& top,
                     const std::vector<std::pair<Address, std::string>>& nodes) const {
    std::string text = top + '\n';
    for (const auto& [address, keys] : nodes) {
      text += fmt::format("[[node]]\naddr = '{}'\n{}\n", address.text(), keys);
    }
    dir_.write("cluster.toml", text);
  }

 private:
  TempDir dir_;
};

struct RunningWorker {
  explicit RunningWorker(const User& user)
      : process(user.command({"worker", "--listen", "127.0.0.1:0", "--threads", "1"})) {
    const std::string line = process.read_line(after(patience)).value();
    address = Address::parse(line.substr(line.rfind(' ')));
  }

  Subprocess process;
  Address address;
};

// Loopback addresses where nothing listens.
inline std::vector<Address> free_addresses(std::size_t count) {
  std::vector<Address> addresses;
  addresses.reserve(count);
  for (const RawListener& held : std::list<RawListener>(count)) addresses.push_back(held.address);
  return addresses;
}

inline std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string skipped;
    pid_t pid = 0;
    pid_t its_parent = 0;
    std::ifstream(entry.path() / "stat") >> pid >> skipped >> skipped >> its_parent;
    if (its_parent == parent) children.push_back(pid);
  }
  return children;
}

// Checks the exit code, and that standard error ends in one message that has each of `parts`.
inline void check_failed(const Subprocess::Exit& exit, int code,
                         std::initializer_list<std::string_view> parts) {
  CHECK_MESSAGE(exit.code == code, exit.errors);
  const std::size_t message = ('\n' + exit.errors).find("\nbaton: ");
  REQUIRE_MESSAGE(message != std::string::npos, exit.errors);
  CHECK(exit.errors.find('\n', message) == exit.errors.size() - 1);
  check_mentions(exit.errors.substr(message), parts);
}

}  // namespace baton::testing
