#include <openssl/x509.h>

#include <thread>

#include "base/temp_dir.hpp"
#include "tests/support/mentions.hpp"
#include "tests/transport/raw_socket.hpp"
#include "tests/transport/server.hpp"
#include "transport/tls.hpp"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

SSL_CTX* context_with_certificate() {
  EVP_PKEY* pair = EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519");
  X509* certificate = X509_new();
  X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
  X509_set_pubkey(certificate, pair);
  X509_sign(certificate, pair, nullptr);
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  REQUIRE(SSL_CTX_use_cert_and_key(context, certificate, pair, nullptr, 1) == 1);
  X509_free(certificate);
  EVP_PKEY_free(pair);
  return context;
}

}  // namespace

TEST_CASE("the key is made once, for its owner alone") {
  const TempDir dir;
  const auto path = dir / "baton/cluster.key";
  const std::string made = ClusterKey::load_or_create(path).fingerprint();
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(ClusterKey::load_or_create(path).fingerprint() == made);
  CHECK(ClusterKey::load_or_create(dir / "other").fingerprint() != made);

  fs::permissions(path, fs::perms::others_read, fs::perm_options::add);
  check_refuses([&] { ClusterKey::load_or_create(path); }, {"cluster.key", "chmod"});
  check_refuses([&] { ClusterKey::load_or_create(dir.write("short", "baton-key-1:abcd\n")); },
                {"short", "64 hex digits"});
}

TEST_CASE("a wrong key is refused, and both sides name both keys") {
  const auto ours = ClusterKey::generate();
  const auto theirs = ClusterKey::generate();
  Server server(theirs);
  Network network(ours);
  const Address& address = server.listener.address();
  check_refuses<LinkError>([&] { network.dial(address).get(); },
                           {address.text(), ours.fingerprint(), theirs.fingerprint()});
  check_mentions(server.next_refusal(), {ours.fingerprint(), theirs.fingerprint()});
}

TEST_CASE("a client without the key is refused, even one that knows the key's name") {
  const auto own_key = ClusterKey::generate();
  Server server(own_key);
  const RawTls keyless(SSL_CTX_new(TLS_client_method()), connect_raw(server.listener.address()));
  CHECK(SSL_connect(keyless.ssl.get()) != 1);
  check_mentions(server.next_refusal(), {"has no cluster key"});

  TlsCredentials forged(ClusterKey::generate());
  forged.identity = key_identity(own_key);
  const RawTls forger(new_tls_context(), connect_raw(server.listener.address()));
  use_credentials(forger.ssl.get(), forged);
  CHECK(SSL_connect(forger.ssl.get()) != 1);
  check_mentions(server.next_refusal(), {"has no cluster key"});
  CHECK_FALSE(server.clients.pop(Clock::now()));
}

TEST_CASE("a server with a certificate and no key is refused") {
  const RawListener impostor;
  Network network(ClusterKey::generate());
  auto dialled = network.dial(impostor.address);
  const RawTls tls(context_with_certificate(), impostor.accept());
  CHECK(SSL_accept(tls.ssl.get()) != 1);
  check_refuses<LinkError>([&] { dialled.get(); },
                           {impostor.address.text(), "did not prove", "certificate"});
}

TEST_CASE("callers that stay silent do not lock out a key holder") {
  const auto own_key = ClusterKey::generate();
  Server server(own_key);
  std::vector<Descriptor> silent(300);
  for (Descriptor& socket : silent) socket = connect_raw(server.listener.address());
  Network network(own_key);
  CHECK(network.dial(server.listener.address()).get().is_open());
}

}  // namespace baton::testing
