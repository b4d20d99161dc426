#pragma once

#include <openssl/ssl.h>

#include <optional>
#include <string>
#include <string_view>

#include "transport/cluster_key.hpp"

namespace baton {

// TLS 1.3 with the cluster key as a pre-shared key. There are no certificates: a server has none
// to offer and a client trusts none.

// The name under which a key is offered. It crosses the network in the clear.
std::string key_identity(const ClusterKey& key);

// The fingerprint in another side's identity, or nothing if it is not of that form.
std::optional<std::string> fingerprint_in(std::string_view identity);

// The caller owns the context, which serves both directions.
SSL_CTX* new_tls_context();

// What the handshake of one connection reads and leaves behind.
struct TlsCredentials {
  explicit TlsCredentials(const ClusterKey& cluster_key)
      : key(cluster_key), identity(key_identity(cluster_key)) {}

  ClusterKey key;
  std::string identity;
  std::optional<std::string> refused_fingerprint;  // of another key that a client offered
};

// `credentials` must outlive the handshake.
void use_credentials(SSL* ssl, TlsCredentials& credentials);

// True once a handshake has proved that the other side holds the key.
bool peer_holds_key(const SSL* ssl);

}  // namespace baton
