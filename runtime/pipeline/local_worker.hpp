#pragma once

#include <filesystem>

#include "base/address.hpp"
#include "base/subprocess.hpp"

namespace baton {

// What a worker prints, before its address, once it accepts connections.
inline constexpr std::string_view listening_prefix = "listening on ";

// A `baton worker` process that ends with this object, or with this process however that ends.
class LocalWorker {
 public:
  // Returns once it listens. Throws Error with the worker's own complaint.
  LocalWorker(const std::filesystem::path& baton_program, const Address& listen);

  const Address& address() const { return address_; }

  // How it ended, or empty if it still runs after `wait`.
  std::string cause_of_death(Seconds wait);

 private:
  Subprocess process_;
  Address address_;
};

}  // namespace baton
