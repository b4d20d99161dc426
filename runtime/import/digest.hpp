#pragma once

#include <openssl/evp.h>

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace baton {

// A running hash.
class Digest {
 public:
  explicit Digest(const EVP_MD* algorithm = EVP_sha256()) {
    if (!context_ || EVP_DigestInit(context_.get(), algorithm) != 1) {
      throw Error("OpenSSL cannot compute {}", EVP_MD_get0_name(algorithm));
    }
  }

  Digest& add(std::string_view bytes) {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
    return *this;
  }

  // In lower-case hexadecimal.
  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned length = 0;
    EVP_DigestFinal(context_.get(), bytes.data(), &length);
    std::string text;
    for (unsigned i = 0; i < length; ++i) text += fmt::format("{:02x}", bytes[i]);
    return text;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace baton
