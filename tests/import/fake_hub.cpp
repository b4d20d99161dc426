#include "tests/import/fake_hub.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/text.hpp"
#include "runtime/import/digest.hpp"

namespace baton::testing {
namespace {

constexpr std::string_view tree_prefix = "/api/models/owner/tiny/tree/abc123?";
constexpr std::string_view file_prefix = "/owner/tiny/resolve/abc123/";
constexpr std::size_t page_size = 5;

std::string response(int status, std::string_view body = "", std::string_view headers = "") {
  return fmt::format("HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                     body.size(), headers, body);
}

bool is_weights(std::string_view path) {
  return path.ends_with(".safetensors") || path.ends_with(".gguf");
}

std::size_t number_after(const std::string& text, std::string_view label) {
  const std::size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::stoul(text.substr(at + label.size()));
}

}  // namespace

FakeHub::FakeHub(Files files, Faults faults)
    : files_(std::move(files)),
      listener_(::socket(AF_INET, SOCK_STREAM, 0)),
      faults_(std::move(faults)) {
  ::setenv("no_proxy", "127.0.0.1", 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  BATON_ASSERT(::bind(listener_.get(), generic, size) == 0 && ::listen(listener_.get(), 8) == 0 &&
               ::getsockname(listener_.get(), generic, &size) == 0);
  endpoint_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::jthread([this] {
    while (const Descriptor peer{::accept(listener_.get(), nullptr, nullptr)}) serve(peer.get());
  });
}

FakeHub::~FakeHub() { ::shutdown(listener_.get(), SHUT_RDWR); }

void FakeHub::set_faults(Faults faults) {
  const std::scoped_lock lock(mutex_);
  faults_ = std::move(faults);
}

int FakeHub::requests_with(std::string_view text) const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(std::ranges::count_if(
      requests_, [&](const std::string& head) { return head.contains(text); }));
}

void FakeHub::serve(int connection) {
  std::string head;
  char byte = 0;
  while (!head.ends_with("\r\n\r\n")) {
    if (::recv(connection, &byte, 1, 0) != 1) return;
    head += byte;
  }
  const std::string target(split(head, ' ')[1]);
  std::unique_lock lock(mutex_);
  requests_.push_back(head);
  std::string reply = respond(target, head);
  const bool cut = is_weights(target) && faults_.cuts-- > 0;
  if (cut) reply = reply.substr(0, reply.find("\r\n\r\n") + 4 + faults_.cut_after);
  const bool stall = cut && faults_.stall;
  lock.unlock();
  ::send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
  if (stall) ::recv(connection, &byte, 1, 0);  // until the client gives up
}

std::string FakeHub::respond(const std::string& target, const std::string& head) {
  if (target == "/api/models/owner/tiny") return response(200, R"({"sha": "abc123"})");
  if (target.starts_with(tree_prefix)) return listing(number_after(target, "cursor="));
  return target.starts_with(file_prefix) ? file(target, head) : response(401);
}

std::string FakeHub::listing(std::size_t first) const {
  std::string entries = R"({"type": "directory", "path": "docs"})";
  for (std::size_t i = first; i < std::min(first + page_size, files_.size()); ++i) {
    const auto& [path, content] = *std::next(files_.begin(), i);
    const std::string blob = fmt::format("blob {}{}{}", content.size(), '\0', content);
    entries += fmt::format(
        R"(, {{"type": "file", "path": "{}", "size": {}, "oid": "{}", "lfs": {}}})", path,
        content.size(), Digest(EVP_sha1()).add(blob).finish(),
        is_weights(path) ? R"({"oid": ")" + Digest().add(content).finish() + "\"}" : "null");
  }
  const std::size_t next = first + page_size;
  const std::string link =
      fmt::format("Link: <{}{}cursor={}>; rel=\"next\"\r\n", endpoint_, tree_prefix, next);
  return response(200, '[' + entries + ']', next < files_.size() ? link : "");
}

std::string FakeHub::file(const std::string& target, const std::string& head) {
  std::string path = target.substr(file_prefix.size());
  if (const std::size_t at = path.find("%20"); at != std::string::npos) path.replace(at, 3, " ");
  if (!files_.contains(path)) return response(404);
  std::string content = files_.at(path);
  if (!is_weights(path)) return response(200, content);
  if (faults_.status != 0) return response(faults_.status, "sorry");
  if (!faults_.redirect_to.empty()) {
    return response(302, "moved", "Location: " + faults_.redirect_to + target + "\r\n");
  }
  if (faults_.corrupt) content.front() ^= 1;
  const std::size_t from = faults_.ignore_range ? 0 : number_after(head, "Range: bytes=");
  if (from == 0) return response(200, content);
  return response(
      206, content.substr(from),
      fmt::format("Content-Range: bytes {}-{}/{}\r\n", from, content.size() - 1, content.size()));
}

}  // namespace baton::testing
