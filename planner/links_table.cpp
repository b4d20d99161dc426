#include "planner/links_table.hpp"

#include "planner/text_table.hpp"
#include "planner/wording.hpp"

namespace baton {

std::string links_table(std::span<const Address> addresses, std::span<const NodeCaps> caps) {
  constexpr auto right = TextTable::Align::right;
  TextTable table({{"FROM"}, {"TO"}, {"DELAY", right}, {"MBIT/S", right}});
  bool any = false;
  for (std::size_t from = 0; from < caps.size(); ++from) {
    for (std::size_t to = 0; to < caps[from].links.size(); ++to) {
      const auto& link = caps[from].links[to];
      if (!link || link->estimated) continue;
      any = true;
      std::vector cells{addresses[from].text(), addresses[to].text()};
      if (link->bytes_per_second == 0) {
        cells.emplace_back("no connection");
      } else {
        cells.push_back(format_duration(Seconds(link->delay_seconds)));
        cells.push_back(fmt::format("{:.0f}", link->bytes_per_second * 8e-6));
      }
      table.add_row(std::move(cells));
    }
  }
  return any ? '\n' + table.text() : "";
}

std::string device_links_table(std::span<const Address> addresses, std::span<const NodeCaps> caps) {
  TextTable table({{"NODE"}, {"FROM"}, {"TO"}, {"COPIES", TextTable::Align::right}, {"PATH"}});
  bool any = false;
  for (std::size_t node = 0; node < caps.size(); ++node) {
    for (const auto& [from, to, path, rate] : caps[node].device_links) {
      any = true;
      table.add_row({addresses[node].text(), printable(from), printable(to),
                     format_bytes(rate) + "/s", printable(path)});
    }
  }
  return any ? '\n' + table.text() : "";
}

}  // namespace baton
