#include "transport/cluster_key.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/user_dirs.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view format_tag = "baton-key-1:";

std::string hex(std::span<const unsigned char> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace

ClusterKey ClusterKey::generate() {
  ClusterKey key;
  if (RAND_priv_bytes(key.secret_.data(), static_cast<int>(key.secret_.size())) != 1) {
    throw Error("cannot make a cluster key: the system has no randomness to give");
  }
  return key;
}

fs::path ClusterKey::default_path() { return config_dir() / "cluster.key"; }

ClusterKey ClusterKey::parse(std::string_view text, std::string_view source) {
  const std::string_view line = trim(text);
  ClusterKey key;
  std::size_t length = 0;
  if (!line.starts_with(format_tag) ||
      OPENSSL_hexstr2buf_ex(key.secret_.data(), key.secret_.size(), &length,
                            std::string(line.substr(format_tag.size())).c_str(), '\0') != 1 ||
      length != key.secret_.size()) {
    throw InputError("{} is not a cluster key: expected '{}' and 64 hex digits", source,
                     format_tag);
  }
  return key;
}

std::string ClusterKey::text() const { return std::string(format_tag) + hex(secret_); }

ClusterKey ClusterKey::load_or_create(const fs::path& path) {
  if (!fs::exists(path)) {
    fs::create_directories(fs::absolute(path).parent_path());
    const std::string line = generate().text() + '\n';
    AtomicFile file(path, 0600);
    file.write(std::as_bytes(std::span(line)));
    file.commit_if_absent();
  }
  const ClusterKey key = parse(read_file(path, 4096), path.string());
  constexpr auto not_the_owner = fs::perms::group_all | fs::perms::others_all;
  if ((fs::status(path).permissions() & not_the_owner) != fs::perms::none) {
    throw InputError("other users can read the cluster key {}; chmod it to 600", path.string());
  }
  return key;
}

std::string ClusterKey::fingerprint() const {
  const std::string labelled = "baton key fingerprint " + hex(secret_);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(labelled.data()), labelled.size(), digest.data());
  return hex(std::span(digest).first(8));
}

}  // namespace baton
