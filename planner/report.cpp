#include "planner/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "planner/text_table.hpp"

namespace baton {
namespace {

constexpr auto right = TextTable::Align::right;

std::string duration(double seconds) { return format_duration(Seconds(seconds)); }

std::string bytes_or_dash(Bytes bytes) { return bytes > 0 ? format_bytes(bytes) : "-"; }

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string rate(double value) {
  return fmt::format("{:.{}f}", value, value < 10 ? 2 : value < 100);
}

// Names come from files and peers, and must not steer the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text;
}

std::string note_lines(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", note);
  return text;
}

std::string cache_description(const ModelCost& model, const Workload& workload) {
  constexpr std::array kinds{"without", "full", "windowed", "latent", "recurrent"};
  std::map<CacheKind, int> layers;
  for (const LayerCost& layer : model.layers) ++layers[layer.cache.kind];
  std::vector<std::string> parts;
  parts.reserve(layers.size());
  for (const auto& [kind, count] : layers) {
    parts.push_back(fmt::format("{} {}", count, kinds.at(static_cast<std::size_t>(kind))));
  }
  return fmt::format("{} of {} tokens in {}; layers: {}", counted(workload.streams, "stream"),
                     workload.context, workload.cache_type.name(), fmt::join(parts, ", "));
}

std::string device_names(const Stage& stage) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  };
  for (const DeviceSpan& span : stage.devices) add(span.device);
  add(stage.head_device);
  if (!stage.experts_in_ram.empty() || !stage.experts_on_disk.empty()) add("cpu");
  return fmt::format("{}", fmt::join(names, "+"));
}

// The lines under a stage's row, for what the columns cannot say.
std::vector<std::string> stage_details(const Stage& stage) {
  std::vector<std::string> lines;
  const bool several_devices = device_names(stage).find('+') != std::string::npos;
  if (several_devices) {
    std::vector<std::string> parts;
    parts.reserve(stage.devices.size() + 1);
    for (const DeviceSpan& span : stage.devices) {
      parts.push_back(fmt::format("{} on {}", span.layers.text(), span.device));
    }
    if (!stage.head_device.empty()) parts.push_back("head on " + stage.head_device);
    lines.push_back(fmt::format("layers {}", fmt::join(parts, ", ")));
  }
  if (several_devices || stage.paged_bytes > 0) {
    std::vector<std::string> parts;
    for (const auto& [layers, place] : {std::pair{stage.experts_on_gpu, "on the GPU"},
                                        {stage.experts_in_ram, "in RAM"},
                                        {stage.experts_on_disk, "on disk"}}) {
      if (!layers.empty()) parts.push_back(fmt::format("{} {}", layers.text(), place));
    }
    if (!parts.empty()) lines.push_back(fmt::format("experts {}", fmt::join(parts, ", ")));
  }
  if (stage.vram_bytes > 0) {
    lines.push_back(fmt::format("GPU memory {} of {}, RAM {} of {}", format_bytes(stage.vram_bytes),
                                format_bytes(stage.vram_budget_bytes),
                                format_bytes(stage.resident_bytes - stage.vram_bytes),
                                format_bytes(stage.budget_bytes - stage.vram_budget_bytes)));
  }
  return lines;
}

void add_stage(TextTable& table, const Stage& stage, const std::string& role) {
  table.add_row({stage.address.text(), fmt::format("{:<7} {:>2}", role, stage.rank),
                 device_names(stage), stage.layers.text(),
                 fmt::format("{} of {:>7}", format_bytes(stage.resident_bytes),
                             format_bytes(stage.budget_bytes)),
                 bytes_or_dash(stage.cache_bytes), bytes_or_dash(stage.paged_bytes),
                 duration(stage.seconds)});
  for (std::string& line : stage_details(stage)) table.add_row({"", "", std::move(line)});
}

std::string critical_path(const Plan& plan) {
  std::string text = fmt::format("Critical path: {} a token = {} in {} + {} on links\n",
                                 duration(plan.seconds_per_token),
                                 duration(plan.seconds_per_token - plan.link_seconds),
                                 counted(plan.stages.size(), "stage"), duration(plan.link_seconds));
  if (plan.stages.size() > 1) {
    const Stage& slowest = *std::ranges::max_element(plan.stages, {}, &Stage::seconds);
    text += fmt::format("Slowest stage: {}, {:.0f}% of the path\n", slowest.address.text(),
                        100 * slowest.seconds / plan.seconds_per_token);
  }
  return text + fmt::format("Predicted:     {} tokens/s, first token after {}\n",
                            rate(plan.tokens_per_second), duration(plan.seconds_to_first_token));
}

std::string what_moves(const Plan& before, const Retirement& retirement) {
  if (retirement.promoted) {
    return fmt::format("Standby {} takes over from {}. It has the layers, so nothing moves.\n",
                       retirement.promoted->text(), retirement.retired.text());
  }
  if (std::ranges::count(before.stages, retirement.retired, &Stage::address) == 0) {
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
  Bytes dense = 0;
  Bytes experts = 0;
  Bytes active_experts = 0;
  Bytes cache = 0;
  for (const LayerCost& layer : model.layers) {
    dense += layer.dense_bytes;
    experts += layer.expert_bytes;
    active_experts += static_cast<Bytes>(layer.expert_bytes * layer.active_fraction);
    cache += layer.cache.bytes(workload);
  }

  TextTable table({{}, {"", right}, {}});
  const auto add = [&](const char* part, Bytes bytes, std::string remark = "") {
    if (bytes > 0) table.add_row({part, format_bytes(bytes), std::move(remark)});
  };
  add("dense layers", dense + model.shared_bytes);
  add("routed experts", experts,
      fmt::format("a token uses {} of {}, which is {}", model.experts_used, model.experts,
                  format_bytes(active_experts)));
  add("embedding", model.embedding_bytes, counted(model.vocabulary, "token"));
  add("head", model.head_bytes, model.tied_bytes > 0 ? "tied: the embedding's own table" : "");
  add("unused", model.unused_bytes,
      counted(model.unused_tensors.size(), "tensor") + " outside the pipeline");
  add("cache", cache, cache_description(model, workload));
  add("hop", model.hop_width * sizeof(float),
      fmt::format("{} values a token between stages, in F32", model.hop_width));
  return fmt::format("{}: {}, {}\n{}{}", model.name.empty() ? "Model" : printable(model.name),
                     counted(model.layers.size(), "layer"), format_bytes(model.checkpoint_bytes()),
                     table.text("  "), note_lines(model.notes));
}

std::string plan_table(const Plan& plan) {
  constexpr std::array roles{"single", "first", "middle", "last"};
  // Role and rank share a column, which keeps the longest IPv4 address within 100 characters.
  TextTable table({{"NODE"},
                   {"ROLE  RANK"},
                   {"DEVICE"},
                   {"LAYERS"},
                   {"MEMORY", right},
                   {"CACHE", right},
                   {"DISK", right},
                   {"TOKEN", right}});
  for (const Stage& stage : plan.stages) {
    const StageRole role = role_of_rank(stage.rank, static_cast<int>(plan.stages.size()));
    add_stage(table, stage, roles.at(static_cast<std::size_t>(role)));
  }
  for (const Standby& standby : plan.standbys) {
    add_stage(table, standby.stage, "standby");
    table.add_row({"", "", "backs " + standby.backs.text()});
  }
  for (const UnusedNode& node : plan.unused) {
    table.add_row({node.address.text(), "unused", node.reason});
  }
  return table.text() + '\n' + critical_path(plan) + note_lines(plan.notes);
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
                     rate(device.gflops), format_bytes(device.memory_bytes_per_second) + "/s",
                     description});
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
