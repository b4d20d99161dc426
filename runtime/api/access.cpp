#include "runtime/api/access.hpp"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <array>

#include "base/text.hpp"

namespace baton {
namespace {

// Comparing digests hides the key's length as well.
bool equal_in_constant_time(std::string_view a, std::string_view b) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(a).data(), digest(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

bool names_loopback(const std::string& host) {
  const bool has_port = host.contains(':') && !host.ends_with(']');
  try {
    return Address::parse(has_port ? host : host + ":80").is_loopback();
  } catch (const InputError&) {
    return false;
  }
}

// A page reaches loopback under its own origin, or by pointing its own host name there.
void refuse_web_pages(const HttpRequest& request) {
  const std::string host = request.header("Host");
  const std::string origin = request.header("Origin");
  const bool foreign_host = !host.empty() && !names_loopback(host);
  if (foreign_host || (!origin.empty() && origin != "http://" + host)) {
    throw HttpError(403, fmt::format("a request with a foreign {} header is served only when the "
                                     "server has an API key",
                                     foreign_host ? "Host" : "Origin"));
  }
}

}  // namespace

Access::Access(const Address& listen, std::string key) : key_(std::move(key)) {
  if (key_.empty() && !listen.is_loopback()) {
    throw InputError(
        "{} is open to other machines, so it needs an API key: set BATON_API_KEY or give "
        "--api-key-file",
        listen.text());
  }
  if (!std::ranges::all_of(key_, [](char c) { return c > ' ' && c <= '~'; })) {
    throw InputError("the API key must be one word of printable ASCII");
  }
}

void Access::check(const HttpRequest& request) const {
  if (key_.empty()) return refuse_web_pages(request);
  if (request.path == "/health") return;
  constexpr std::string_view scheme = "bearer ";
  const std::string given = request.header("Authorization");
  if (!lower_case(given).starts_with(scheme) ||
      !equal_in_constant_time(trim(std::string_view(given).substr(scheme.size())), key_)) {
    throw HttpError(401, "send the server's API key as `Authorization: Bearer KEY`", {},
                    "invalid_api_key");
  }
}

}  // namespace baton
