#pragma once

#include <string>

#include "runtime/api/http_server.hpp"

namespace baton {

// Who may use the API: whoever has the key or, without one, the programs on this machine.
class Access {
 public:
  // Throws InputError for a key that no header could carry, or for none off loopback.
  Access(const Address& listen, std::string key);

  // Throws HttpError.
  void check(const HttpRequest& request) const;

 private:
  std::string key_;
};

}  // namespace baton
