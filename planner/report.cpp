#include "planner/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "planner/text_table.hpp"
#include "planner/wording.hpp"

namespace baton {
namespace {

constexpr auto right = TextTable::Align::right;

constexpr std::size_t most_unused_rows = 12;

std::string bytes_or_dash(Bytes bytes) { return bytes > 0 ? format_bytes(bytes) : "-"; }

std::string note_lines(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", printable(note));
  return text;
}

void add_stage(TextTable& table, const Stage& stage, std::string_view role) {
  const std::string devices = device_names(stage);
  table.add_row({stage.address.text(), fmt::format("{:<7} {:>2}", role, stage.rank),
                 stage.gpus.size() < 2
                     ? devices
                     : counted(stage.gpus.size(), "GPU") + (devices.contains("cpu") ? "+cpu" : ""),
                 stage.layers.text(),
                 fmt::format("{} of {:>7}", format_bytes(stage.resident_bytes),
                             format_bytes(stage.budget_bytes)),
                 bytes_or_dash(stage.cache_bytes), bytes_or_dash(stage.paged_bytes),
                 format_seconds(stage.seconds),
                 stage.hop_seconds > 0 ? format_seconds(stage.hop_seconds) : "-"});
  for (std::string& line : whereabouts(stage)) table.add_row({"", "", std::move(line)});
  if (stage.vram_bytes == 0) return;
  std::vector<std::string> pools;
  for (const GpuShare& pool : memory_pools(stage)) {
    pools.push_back(fmt::format("{} {} of {}", printable(pool.device),
                                format_bytes(pool.resident_bytes),
                                format_bytes(pool.budget_bytes)));
  }
  for (auto first = pools.begin(); first != pools.end();) {
    const auto last = first + std::min<std::ptrdiff_t>(2, pools.end() - first);
    table.add_row({"", "", fmt::format("{}", fmt::join(std::exchange(first, last), last, ", "))});
  }
}

// Where there are many, those left out for one reason share a row.
void add_unused(TextTable& table, const std::vector<UnusedNode>& unused) {
  std::map<std::string_view, std::size_t> alike;
  for (const UnusedNode& node : unused) ++alike[node.reason];
  for (const auto& [address, reason] : unused) {
    const std::size_t count =
        unused.size() > most_unused_rows ? std::exchange(alike[reason], 0) : 1;
    if (count == 0) continue;
    table.add_row({address.text(), "unused",
                   count > 1 ? fmt::format("{} (and {} more)", reason, count - 1) : reason});
  }
}

std::string what_moves(const Plan& before, const Retirement& retirement) {
  if (retirement.promoted) {
    return fmt::format("Standby {} takes over from {}. It has the layers, so nothing moves.\n",
                       retirement.promoted->text(), retirement.retired.text());
  }
  if (!std::ranges::contains(before.stages, retirement.retired, &Stage::address) &&
      !std::ranges::contains(before.prefill.stages, retirement.retired, &Stage::address)) {
    return fmt::format("{} runs no stage, so nothing moves.\n", retirement.retired.text());
  }
  TextTable table({{"LAYERS"}, {"FROM"}, {"TO"}, {"WEIGHTS", right}});
  Bytes total = 0;
  for (const Move& move : retirement.moves) {
    table.add_row({move.layers.text(), move.from.text(), move.to.text(), format_bytes(move.bytes)});
    total += move.bytes;
  }
  return fmt::format("{} has no standby, so the rest are planned again and {} moves:\n{}",
                     retirement.retired.text(), format_bytes(total), table.text());
}

}  // namespace

std::string model_summary(const ModelCost& model, const Workload& workload) {
  TextTable table({{}, {"", right}, {}});
  for (const auto& [name, bytes, remark] : model_parts(model, workload)) {
    table.add_row({name, format_bytes(bytes), remark});
  }
  return fmt::format("{}: {}\n{}{}", model.name.empty() ? "Model" : printable(model.name),
                     model_size(model), table.text("  "), note_lines(model.notes));
}

std::string plan_table(const Plan& plan) {
  // Role and rank share a column, which saves width.
  TextTable table({{"NODE"},
                   {"ROLE  RANK"},
                   {"DEVICE"},
                   {"LAYERS"},
                   {"MEMORY", right},
                   {"CACHE", right},
                   {"DISK", right},
                   {"TOKEN", right},
                   {"HOP", right}});
  for (const Stage& stage : plan.stages) add_stage(table, stage, role_name(stage));
  for (const Stage& stage : plan.prefill.stages) add_stage(table, stage, "prefill");
  for (const Standby& standby : plan.standbys) {
    add_stage(table, standby.stage, "standby");
    table.add_row({"", "", "backs " + standby.backs.text()});
  }
  add_unused(table, plan.unused);

  TextTable found({{}, {}});
  for (const auto& [label, lead, rest] : findings(plan)) {
    found.add_row({label + ':', fmt::format("{} {}", lead, rest)});
  }
  return table.text() + '\n' + found.text() + note_lines(plan.notes);
}

std::string route_summary(std::span<const Stage> stages) {
  std::string text;
  for (const Stage& stage : stages) {
    if (!text.empty()) text += stage.share.leads() ? ", " : " + ";
    text += stage.address.text();
    if (stage.share.member + 1 == stage.share.members())
      text += fmt::format(" ({})", stage.layers.text());
  }
  return text;
}

std::string retirement_report(const Plan& before, const Retirement& retirement) {
  return fmt::format("Before\n{}\nAfter retiring {}\n{}\n{}", plan_table(before),
                     retirement.retired.text(), plan_table(retirement.plan),
                     what_moves(before, retirement));
}

std::string caps_table(std::span<const Address> addresses, std::span<const NodeCaps> caps) {
  BATON_ASSERT(addresses.size() == caps.size());
  TextTable table({{"NODE"},
                   {"DEVICE"},
                   {"FREE", right},
                   {"GFLOP/S", right},
                   {"READS", right},
                   {"DESCRIPTION"}});
  for (std::size_t i = 0; i < caps.size(); ++i) {
    const NodeCaps& node = caps[i];
    std::string address = addresses[i].text();
    for (const DeviceCaps& device : node.devices) {
      std::string description = node.assumed ? "assumed" : printable(device.description);
      const bool is_cpu = device.name == "cpu";
      if (is_cpu && node.threads > 0) description += ", " + counted(node.threads, "thread");
      if (!device.unusable.empty()) {
        table.add_row({std::exchange(address, ""), printable(device.name),
                       fmt::format("{} is unusable: {}", description, printable(device.unusable))});
        continue;
      }
      table.add_row({std::exchange(address, ""), printable(device.name),
                     format_bytes(is_cpu ? node.ram_available_bytes : device.free_bytes),
                     format_rate(device.gflops),
                     format_bytes(device.memory_bytes_per_second) + "/s", description});
    }
    std::vector<std::string> remarks;
    if (node.has_checkpoint) remarks.emplace_back("has the model");
    const auto first = std::ranges::find(caps, node.machine, &NodeCaps::machine) - caps.begin();
    if (!node.machine.empty() && first < static_cast<std::ptrdiff_t>(i)) {
      remarks.push_back("same machine as " + addresses[first].text());
    }
    const double reads = node.disk_bytes_per_second;
    table.add_row({address, "disk", format_bytes(node.disk_free_bytes), "",
                   reads > 0 ? format_bytes(reads) + "/s" : "unknown",
                   fmt::format("{}", fmt::join(remarks, "; "))});
  }
  return table.text();
}

}  // namespace baton
