#include "planner/plan_page.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "planner/wording.hpp"

namespace baton {
namespace {

// For an element's content or a quoted attribute.
std::string escaped(const std::string& text) {
  std::string safe;
  for (const char c : printable(text)) {
    const bool is_markup = std::string_view("&<>\"'").contains(c);
    safe += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return safe;
}

// Escaped, and with no line break between a number and its unit.
std::string prose(const std::string& text) {
  std::string html;
  for (const char c : escaped(text)) {
    const bool after_digit = !html.empty() && html.back() >= '0' && html.back() <= '9';
    html += c == ' ' && after_digit ? "&nbsp;" : std::string(1, c);
  }
  return html;
}

std::string name_of(const Stage& stage) { return escaped(stage.address.text()); }

std::string name_of(std::span<const Stage> crew) {
  return name_of(crew.front()) + (crew.size() > 1 ? fmt::format(" + {}", crew.size() - 1) : "");
}

// A stage's GPUs alternate between two shades.
std::string_view colour_of(const Stage& stage, const std::string& device) {
  const auto gpu = std::ranges::find(stage.gpus, device, &GpuShare::device);
  if (gpu == stage.gpus.end()) return "ram";
  return (gpu - stage.gpus.begin()) % 2 == 0 ? "gpu" : "gpu2";
}

std::string_view time_colour(const Plan& plan, const Stage& stage, bool is_link) {
  const bool hot =
      plan.bottleneck.is_link == is_link && &plan.stages.at(plan.bottleneck.stage) == &stage;
  return hot ? "hot" : is_link ? "hop" : "work";
}

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

std::string segment(std::string_view colour, double part, double whole) {
  if (part <= 0) return "";
  return fmt::format(R"(<i class="{}" style="width:{:.2f}%"></i>)", colour, percent(part, whole));
}

// A bar under two labels, which are markup.
std::string gauge(std::string_view left, std::string_view right, std::string_view segments,
                  std::string_view kind = "") {
  return fmt::format(R"(<div class="figures"><span>{}</span><span class="soft">{}</span></div>)"
                     R"(<div class="bar {}">{}</div>)",
                     left, right, kind, segments);
}

std::string key(std::initializer_list<std::pair<std::string_view, std::string_view>> colours,
                std::string_view remark) {
  std::string html = R"(<div class="key">)";
  for (const auto& [colour, meaning] : colours) {
    html += fmt::format(R"(<span><i class="{}"></i>{}</span>)", colour, meaning);
  }
  return fmt::format("{}<span>{}</span></div>\n", html, remark);
}

bool has_experts(const Stage& stage) {
  return !stage.experts_on_gpu.empty() || !stage.experts_in_ram.empty() ||
         !stage.experts_on_disk.empty();
}

std::string expert_cell(const Stage& stage, int layer, std::string_view device_colour) {
  if (stage.experts_on_disk.contains(layer) && stage.kept_share > 0) {
    return fmt::format(
        R"html(<i style="background:linear-gradient(var(--ram) {:.0f}%,var(--disk) 0)"></i>)html",
        100 * stage.kept_share);
  }
  return fmt::format(R"(<i class="{}"></i>)", stage.experts_on_gpu.contains(layer)   ? device_colour
                                              : stage.experts_in_ram.contains(layer) ? "ram"
                                              : stage.experts_on_disk.contains(layer) ? "disk"
                                                                                      : "");
}

std::string layer_strip(const Plan& plan) {
  const bool routed = std::ranges::any_of(plan.stages, has_experts);
  std::string html = R"(<h2>Layers</h2><div class="strip">)";
  for (int number = 0; const std::span<const Stage> crew : crews_of(plan.stages)) {
    const Stage& stage = crew.front();
    std::string dense;
    std::string experts;
    for (const auto& [device, layers] : stage.devices) {
      for (int layer = layers.begin; layer < layers.end; ++layer) {
        dense += fmt::format(R"(<i class="{}"></i>)", colour_of(stage, device));
        experts += expert_cell(stage, layer, colour_of(stage, device));
      }
    }
    html +=
        fmt::format(R"(<div style="flex:{0}" title="{1}, layers {2}"><p><b class="narrow">{3}</b>)"
                    R"(<span class="wide"> {1}</span></p><div class="lane">{4}</div>{5})"
                    R"(<p class="soft"><span class="medium">{2}</span></p></div>)"
                    "\n",
                    stage.layers.size(), name_of(crew), stage.layers.text(), ++number, dense,
                    routed ? fmt::format(R"(<div class="lane experts">{}</div>)", experts) : "");
  }
  return html + "</div>" +
         key({{"gpus", "GPUs"}, {"ram", "RAM"}, {"disk", "disk"}},
             routed ? "Above: dense weights and cache. Below: routed experts." : "");
}

std::string token_path(const Plan& plan) {
  std::string html = fmt::format(R"(<h2>One token's path: {}</h2><div class="path">)",
                                 format_seconds(plan.seconds_per_token));
  const auto add = [&](std::string_view colour, double seconds, const std::string& title,
                       const std::string& label) {
    html += fmt::format(R"(<div class="{0}" style="flex:{1:.3f}" title="{2}: {3}">)"
                        R"(<b class="narrow">{4}</b><span class="wide">&ensp;{3}</span></div>)"
                        "\n",
                        colour, percent(seconds, plan.seconds_per_token), title,
                        format_seconds(seconds), label);
  };
  add("hop", first_hop_seconds(plan), "hop from the coordinator", "");
  for (int number = 0; const std::span<const Stage> crew : crews_of(plan.stages)) {
    const Stage& stage = crew.front();
    const Stage& slowest = *std::ranges::max_element(crew, {}, &Stage::seconds);
    add(time_colour(plan, slowest, false), slowest.seconds, name_of(crew),
        std::to_string(++number));
    add(time_colour(plan, stage, true), stage.hop_seconds, "hop from " + name_of(stage), "");
  }
  return html + "</div>" + key({{"work", "stage"}, {"hop", "hop"}, {"hot", "bottleneck"}}, "");
}

// The bars of all rows share these scales.
struct Scales {
  Bytes weights = 0;
  double seconds = 0;

  void include(const Stage& stage) {
    weights = std::max(weights, stage.weight_bytes);
    seconds = std::max(seconds, stage.seconds + stage.hop_seconds);
  }
};

std::string weights_cell(const Stage& stage, const Scales& scales) {
  std::string segments;
  std::vector<std::string> places;
  const auto add = [&](const std::string& place, std::string_view colour, Bytes bytes) {
    segments += segment(colour, bytes, scales.weights);
    if (bytes > 0) places.push_back(escaped(place) + "&nbsp;" + prose(format_bytes(bytes)));
  };
  for (const GpuShare& pool : memory_pools(stage)) {
    add(pool.device, colour_of(stage, pool.device), pool.weight_bytes);
  }
  add("disk", "disk", stage.paged_bytes);
  return gauge(format_bytes(stage.weight_bytes) + " of weights",
               format_bytes(stage.cache_bytes) + " of cache", segments) +
         (places.size() > 1 ? fmt::format("<small>{}</small>", fmt::join(places, " · ")) : "");
}

std::string memory_cell(const Stage& stage) {
  std::string html;
  for (const GpuShare& pool : memory_pools(stage)) {
    html += gauge(
        escaped(pool.device),
        fmt::format("{} of {}", format_bytes(pool.resident_bytes), format_bytes(pool.budget_bytes)),
        segment(colour_of(stage, pool.device), pool.resident_bytes, pool.budget_bytes), "budget");
  }
  return html;
}

// `title` and `role` are markup.
std::string stage_row(const Plan& plan, const Stage& stage, const Scales& scales,
                      std::string_view title, std::string_view role) {
  const std::string time =
      gauge(format_seconds(stage.seconds),
            stage.hop_seconds > 0 ? "hop " + format_seconds(stage.hop_seconds) : "",
            segment(time_colour(plan, stage, false), stage.seconds, scales.seconds) +
                segment(time_colour(plan, stage, true), stage.hop_seconds, scales.seconds));
  std::string where;
  for (const std::string& line : whereabouts(stage)) {
    where += fmt::format(R"(<small class="where">{}</small>)", escaped(line));
  }
  return fmt::format(R"(<div class="stage"><div><b>{}</b><small>layers {} · {} · {}</small></div>)"
                     "<div>{}</div><div>{}</div><div>{}</div>{}</div>\n",
                     title, stage.layers.text(), escaped(device_names(stage)), role,
                     weights_cell(stage, scales), memory_cell(stage), time, where);
}

std::string stage_rows(const Plan& plan) {
  Scales scales;
  for (const Stage& stage : plan.stages) scales.include(stage);
  for (const Stage& stage : plan.prefill.stages) scales.include(stage);
  for (const Standby& standby : plan.standbys) scales.include(standby.stage);
  std::string html = R"(<h2>Stages</h2><div class="stage heading"><div>Node</div><div>Holds</div>)"
                     "<div>Memory against budget</div><div>Time a token</div></div>\n";
  for (const Stage& stage : plan.stages) {
    const int number = plan.stages.front().rank - stage.rank + 1;
    html += stage_row(plan, stage, scales, fmt::format("{}&ensp;{}", number, name_of(stage)),
                      fmt::format("rank {}", stage.rank));
  }
  if (!plan.prefill.stages.empty()) html += "<h2>Prefill pool</h2>";
  for (const Stage& stage : plan.prefill.stages)
    html += stage_row(plan, stage, scales, name_of(stage), fmt::format("rank {}", stage.rank));
  if (!plan.standbys.empty()) html += "<h2>Standbys</h2>";
  for (const auto& [stage, backs] : plan.standbys) {
    html += stage_row(plan, stage, scales, name_of(stage), "backs " + escaped(backs.text()));
  }
  return html;
}

std::string finding_tiles(const Plan& plan) {
  std::string html = R"(<dl class="findings">)";
  for (const auto& [label, lead, rest] : findings(plan)) {
    html += fmt::format("<div><dt>{}</dt><dd><b>{}</b> {}</dd></div>\n", label, escaped(lead),
                        prose(rest));
  }
  return html + "</dl>";
}

std::string unused_nodes(const Plan& plan) {
  if (plan.unused.empty()) return "";
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [address, reason] : plan.unused)
    by_reason[reason].push_back(escaped(address.text()));
  std::string html = "<h2>Unused nodes</h2><table>";
  for (const auto& [reason, nodes] : by_reason) {
    html += fmt::format("<tr><td>{}</td><td class=\"soft\">{}</td></tr>\n", fmt::join(nodes, ", "),
                        escaped(reason));
  }
  return html + "</table>";
}

std::string model_table(const ModelCost& model, const Workload& workload) {
  std::string html = "<h2>Model</h2><table>";
  for (const auto& [name, bytes, remark] : model_parts(model, workload)) {
    html += fmt::format(R"(<tr><td class="tight">{}</td><td class="tight number">{}</td>)"
                        R"(<td class="soft">{}</td></tr>)"
                        "\n",
                        name, format_bytes(bytes), escaped(remark));
  }
  return html + "</table>";
}

std::string notes(const ModelCost& model, const Plan& plan) {
  std::string html;
  for (const auto* list : {&model.notes, &plan.notes}) {
    for (const std::string& note : *list) html += fmt::format("<p>{}</p>\n", escaped(note));
  }
  return html.empty() ? "" : "<h2>Notes</h2>" + html;
}

}  // namespace

std::string plan_page(const ModelCost& model, const Workload& workload, const Plan& plan) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
<p class="soft">{2}, in {3}</p>
{4}
</body>
</html>
)",
                     model.name.empty() ? "Plan" : "Plan for " + escaped(model.name), plan_style(),
                     model_size(model), counted(plan.world_size(), "stage"),
                     finding_tiles(plan) + layer_strip(plan) + token_path(plan) + stage_rows(plan) +
                         unused_nodes(plan) + model_table(model, workload) + notes(model, plan));
}

}  // namespace baton
