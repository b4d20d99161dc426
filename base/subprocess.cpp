#include "base/subprocess.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"

namespace baton {
namespace {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("no pipe: {}", system_error_text());
    reading = Descriptor(ends[0]);
    writing = Descriptor(ends[1]);
  }

  Descriptor reading;
  Descriptor writing;
};

void write_all(const Descriptor& to, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(to.get(), text.data(), text.size());
    if (count < 0) throw Error("cannot give a program its input: {}", system_error_text());
    text.remove_prefix(count);
  }
}

// In memory and not in a pipe, so that it may be of any size.
Descriptor file_holding(std::string_view text) {
  Descriptor file(::memfd_create("input", MFD_CLOEXEC));
  write_all(file, text);
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace

Subprocess::Subprocess(const std::vector<std::string>& arguments,
                       std::optional<std::string_view> whole_input) {
  Pipe input;
  if (whole_input) input.reading = file_holding(*whole_input);
  Pipe output;
  Pipe errors;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.reading.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.writing.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.writing.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);  // our sockets
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  const int failure = posix_spawnp(&pid_, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error("cannot start {}: {}", arguments[0], std::generic_category().message(failure));
  }
  input_ = std::move(input.writing);
  its_input_ = std::move(input.reading);
  output_ = std::move(output.reading);
  errors_ = std::move(errors.reading);
}

Subprocess::~Subprocess() {
  if (reaped_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Subprocess::write(std::string_view text) const { write_all(input_, text); }

bool Subprocess::read_more(Instant deadline) {
  if (!output_ && !errors_) return false;
  const std::array streams{std::pair(&output_, &exit_.output), std::pair(&errors_, &exit_.errors)};
  std::array<pollfd, 2> waiting{{{output_.get(), POLLIN}, {errors_.get(), POLLIN}}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (::poll(waiting.data(), waiting.size(), std::max(0, static_cast<int>(left))) == 0)
    return false;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (waiting[i].revents == 0) continue;
    std::array<char, 1 << 16> buffer{};
    const ssize_t count = ::read(waiting[i].fd, buffer.data(), buffer.size());
    if (count > 0) streams[i].second->append(buffer.data(), count);
    if (count == 0) *streams[i].first = Descriptor();
  }
  return true;
}

std::optional<std::string> Subprocess::read_line(Instant deadline) {
  std::size_t end = 0;
  while ((end = exit_.output.find('\n')) == std::string::npos) {
    if (!read_more(deadline)) return std::nullopt;
  }
  std::string line = exit_.output.substr(0, end);
  exit_.output.erase(0, end + 1);
  return line;
}

std::optional<Subprocess::Exit> Subprocess::wait(Instant deadline) {
  while (read_more(deadline)) {
  }
  for (int status = 0; !reaped_;) {
    reaped_ = ::waitpid(pid_, &status, WNOHANG) != 0;
    exit_.code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    exit_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (reaped_) break;
    if (Clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return exit_;
}

std::string output_of(const std::vector<std::string>& arguments, Seconds timeout,
                      std::string_view input) {
  auto exit = Subprocess(arguments, input).wait(after(timeout));
  if (!exit) throw Error("{} did not end within {}", arguments[0], format_duration(timeout));
  if (exit->code == 0) return std::move(exit->output);
  const std::string_view said = trim(split(trim(exit->errors), '\n').back());
  throw said.empty() ? Error("{} failed, and did not say why", arguments[0])
                     : Error("{:.300}", said);
}

}  // namespace baton
