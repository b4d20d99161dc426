#pragma once

#include <map>
#include <string>

#include "base/address.hpp"
#include "base/units.hpp"

namespace baton {

// A script for sh, with the values of some variables, and what it finds on its standard input.
struct RemoteScript {
  std::string_view text;
  std::map<std::string, std::string> variables;
  std::string_view input;
};

// Runs it through the system's ssh, which asks no questions, and gives its output. None of it is on
// a command line, here or there. Throws Error with the last line of its errors, or of ssh's.
std::string run_over_ssh(const std::string& host, const RemoteScript& script, Seconds timeout);

// Where the user's ssh configuration says that `host` is. It contacts nothing. Throws Error.
Address address_of_ssh_host(const std::string& host, std::uint16_t port);

}  // namespace baton
