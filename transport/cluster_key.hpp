#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>

namespace baton {

// The secret that every machine of a cluster shares.
class ClusterKey {
 public:
  static ClusterKey generate();

  // Reads the key, first creating it with mode 0600 if there is none. Safe against another
  // process doing the same. Throws InputError for a damaged file, or one that others can read.
  static ClusterKey load_or_create(const std::filesystem::path& path = default_path());

  static std::filesystem::path default_path();

  // The line that a key's file holds. Parsing throws InputError, which names `source`.
  static ClusterKey parse(std::string_view text, std::string_view source);
  std::string text() const;

  std::span<const unsigned char> secret() const { return secret_; }

  // Sixteen hex digits of a hash. It tells keys apart and is not secret.
  std::string fingerprint() const;

 private:
  ClusterKey() = default;

  std::array<unsigned char, 32> secret_{};
};

}  // namespace baton
