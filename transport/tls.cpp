#include "transport/tls.hpp"

#include <array>

#include "base/error.hpp"

namespace baton {
namespace {

constexpr std::string_view identity_prefix = "baton ";
constexpr std::size_t fingerprint_digits = 16;

// OpenSSL resumes only sessions that were made under the same name.
constexpr std::array<unsigned char, 5> session_scope{'b', 'a', 't', 'o', 'n'};

// Slot 0, the "app data", is Asio's.
int credentials_slot() {
  static const int slot = [] {
    SSL_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
    return SSL_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  }();
  return slot;
}

TlsCredentials& credentials_of(SSL* ssl) {
  return *static_cast<TlsCredentials*>(SSL_get_ex_data(ssl, credentials_slot()));
}

// OpenSSL takes a pre-shared key in the form of a session to resume.
SSL_SESSION* session_with_key(SSL* ssl) {
  constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
  const auto secret = credentials_of(ssl).key.secret();
  SSL_SESSION* session = SSL_SESSION_new();
  if (session != nullptr &&
      SSL_SESSION_set1_master_key(session, secret.data(), secret.size()) == 1 &&
      SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, aes_128_gcm_sha256.data())) == 1 &&
      SSL_SESSION_set1_id_context(session, session_scope.data(), session_scope.size()) == 1 &&
      SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1) {
    return session;
  }
  SSL_SESSION_free(session);
  return nullptr;
}

int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
              std::size_t* length, SSL_SESSION** session) {
  const std::string& ours = credentials_of(ssl).identity;
  *identity = reinterpret_cast<const unsigned char*>(ours.data());
  *length = ours.size();
  *session = session_with_key(ssl);
  return *session != nullptr ? 1 : 0;
}

// With no session the handshake falls back to certificates, and fails for want of one.
int find_key(SSL* ssl, const unsigned char* identity, std::size_t length, SSL_SESSION** session) {
  TlsCredentials& credentials = credentials_of(ssl);
  const std::string_view offered(reinterpret_cast<const char*>(identity), length);
  const bool known = offered == credentials.identity;
  if (!known) credentials.refused_fingerprint = fingerprint_in(offered);
  *session = known ? session_with_key(ssl) : nullptr;
  return 1;
}

}  // namespace

std::string key_identity(const ClusterKey& key) {
  return std::string(identity_prefix) + key.fingerprint();
}

std::optional<std::string> fingerprint_in(std::string_view identity) {
  if (!identity.starts_with(identity_prefix)) return std::nullopt;
  const std::string digits(identity.substr(identity_prefix.size()));
  const bool is_hex = digits.find_first_not_of("0123456789abcdef") == std::string::npos;
  return is_hex && digits.size() == fingerprint_digits ? std::optional(digits) : std::nullopt;
}

SSL_CTX* new_tls_context() {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") != 1) {
    SSL_CTX_free(context);
    throw Error("this system's OpenSSL does not offer TLS 1.3 with AES-GCM");
  }
  // The trust store stays empty, so a server that answers with a certificate is refused.
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_session_id_context(context, session_scope.data(), session_scope.size());
  SSL_CTX_set_psk_use_session_callback(context, offer_key);
  SSL_CTX_set_psk_find_session_callback(context, find_key);
  return context;
}

void use_credentials(SSL* ssl, TlsCredentials& credentials) {
  SSL_set_ex_data(ssl, credentials_slot(), &credentials);
}

bool peer_holds_key(const SSL* ssl) { return SSL_session_reused(ssl) == 1; }

}  // namespace baton
