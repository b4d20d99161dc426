#include "runtime/launch/ssh.hpp"

#include <fmt/ranges.h>

#include "base/error.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"

namespace baton {

std::string run_over_ssh(const std::string& host, const RemoteScript& script, Seconds timeout) {
  std::string text;
  for (const auto& [name, value] : script.variables)
    text += fmt::format("{}='{}'\n", name, fmt::join(split(value, '\''), R"('\'')"));
  text += script.text;
  // Every login shell reads this alike, and dd leaves the rest of the input for the script.
  const std::string command =
      fmt::format(R"sh(sh -c 'eval "$(dd bs=1 count={} 2>/dev/null)"')sh", text.size());
  return output_of(
      {"ssh", "-T", "-oBatchMode=yes", "-oConnectTimeout=10", "-oServerAliveInterval=10",
       "-oRemoteCommand=none", "-oClearAllForwardings=yes", "--", host, command},
      timeout, text.append(script.input));
}

Address address_of_ssh_host(const std::string& host, std::uint16_t port) {
  constexpr std::string_view key = "hostname ";
  const std::string settings = output_of({"ssh", "-G", "--", host}, Seconds(30));
  for (const std::string_view line : split(settings, '\n')) {
    if (line.starts_with(key))
      return Address::parse(Address{std::string(line.substr(key.size())), port}.text());
  }
  throw Error("ssh -G gives no host name");
}

}  // namespace baton
