#include "planner/wording.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "planner/device_choice.hpp"

namespace baton {
namespace {

std::string cache_kinds(const ModelCost& model) {
  constexpr std::array kinds{"without", "full", "windowed", "latent", "recurrent", "shared"};
  std::map<std::size_t, int> layers;
  for (const LayerCost& layer : model.layers) {
    ++layers[layer.cache.borrowed_from ? kinds.size() - 1
                                       : static_cast<std::size_t>(layer.cache.kind)];
  }
  std::vector<std::string> parts;
  parts.reserve(layers.size());
  for (const auto& [kind, count] : layers) {
    parts.push_back(fmt::format("{} {}", count, kinds.at(kind)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string expert_places(const Stage& stage) {
  std::vector<std::string> parts;
  const auto add = [&](LayerRange layers, std::string_view place) {
    if (!layers.empty()) parts.push_back(fmt::format("{} {}", layers.text(), place));
  };
  add(stage.experts_on_gpu, stage.gpus.size() > 1 ? "on the GPUs" : "on the GPU");
  add(stage.experts_in_ram, "in RAM");
  add(stage.experts_on_disk, "on disk");
  if (stage.kept_share > 0) {
    parts.back() +=
        fmt::format(", {:.0f}% of them cached in RAM", std::floor(100 * stage.kept_share));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

Finding prediction(const Plan& plan) {
  const std::string speed = format_rate(plan.tokens_per_second) + " tokens/s";
  if (plan.streams == 1) return {"Predicted", speed, "for one stream"};
  return {"Predicted", speed,
          fmt::format("over {} streams ({} each), {} to a step", plan.streams,
                      format_rate(plan.tokens_per_second / plan.streams), plan.decode_batch)};
}

Finding bottleneck(const Plan& plan) {
  const auto [at, is_link, share] = plan.bottleneck;
  const Stage& stage = plan.stages.at(at);
  const std::string cost = plan.streams > plan.decode_batch
                               ? fmt::format("is busy {:.0f}% of the time", 100 * share)
                               : fmt::format("takes {:.0f}% of the path", 100 * share);
  if (is_link) {
    const std::size_t next = at + stage.share.members();
    const bool last = next == plan.stages.size();
    return {"Bottleneck", "the link",
            fmt::format("from {} to {} {}", stage.address.text(),
                        last ? "the coordinator" : plan.stages[next].address.text(), cost)};
  }
  return {"Bottleneck", stage.address.text(),
          stage.paged_bytes == 0
              ? cost
              : fmt::format("{}, and pages {} from disk", cost, format_bytes(stage.paged_bytes))};
}

}  // namespace

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_rate(double value) {
  return fmt::format("{:.{}f}", value, value < 1 ? 3 : value < 10 ? 2 : value < 100);
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text;
}

ModelTotals::ModelTotals(const ModelCost& model, const Workload& workload)
    : dense_bytes(model.shared_bytes) {
  for (const LayerCost& layer : model.layers) {
    dense_bytes += layer.dense_bytes;
    expert_bytes += layer.expert_bytes;
    active_expert_bytes += static_cast<Bytes>(layer.expert_bytes * layer.active_fraction);
    cache_bytes += layer.cache.bytes(workload);
  }
}

int growing_caches(const ModelCost& model) {
  return static_cast<int>(std::ranges::count_if(model.layers, [](const LayerCost& layer) {
    const CacheKind kind = layer.cache.kind;
    return (kind == CacheKind::full || kind == CacheKind::latent) && !layer.cache.borrowed_from;
  }));
}

std::string model_size(const ModelCost& model) {
  return fmt::format("{} ({} with a growing cache), {}, {}{}",
                     counted(model.layers.size(), "layer"), growing_caches(model),
                     counted(model.tensor_count, "tensor"), format_bytes(model.checkpoint_bytes()),
                     model.requantised_to ? " as " + model.requantised_to->name() : "");
}

std::vector<ModelPart> model_parts(const ModelCost& model, const Workload& workload) {
  const ModelTotals totals(model, workload);
  std::vector<ModelPart> parts{
      {"dense layers", totals.dense_bytes, "every token reads them all"},
      {"routed experts", totals.expert_bytes,
       fmt::format("a token uses {} of {}, which is {}", model.experts_used, model.experts,
                   format_bytes(totals.active_expert_bytes))},
      {"embedding", model.embedding_bytes, counted(model.vocabulary, "token")},
      {"head", model.head_bytes, model.tied_bytes > 0 ? "tied: the embedding's own table" : ""},
      {"unused", model.unused_bytes,
       counted(model.unused_tensors.size(), "tensor") + " outside the pipeline" +
           (model.unused_expert_bytes > 0
                ? fmt::format(", with {} of experts", format_bytes(model.unused_expert_bytes))
                : "")},
      {"cache", totals.cache_bytes,
       fmt::format("{} of {} tokens in {}; layers: {}", counted(workload.streams, "stream"),
                   workload.context, workload.cache_type.name(), cache_kinds(model))},
      {"hop", model.hop_width * sizeof(float),
       fmt::format("{} values a token between stages, in F32", model.hop_width)}};
  std::erase_if(parts, [](const ModelPart& part) { return part.bytes == 0; });
  return parts;
}

std::string_view role_name(const Stage& stage) {
  constexpr std::array roles{"single", "first", "middle", "last"};
  return roles.at(static_cast<std::size_t>(stage.role()));
}

std::string device_names(const Stage& stage) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && !std::ranges::contains(names, name)) names.push_back(name);
  };
  for (const DeviceSpan& span : stage.devices) add(span.device);
  add(stage.head_device);
  if (!stage.experts_in_ram.empty() || !stage.experts_on_disk.empty()) add("cpu");
  return printable(fmt::format("{}", fmt::join(names, "+")));
}

std::vector<std::string> whereabouts(const Stage& stage) {
  std::vector<std::string> lines;
  if (const Share& share = stage.share; !share.is_whole()) {
    lines.push_back(fmt::format(
        "member {} of {}, with about {:.0f}% of each layer; {} in collectives", share.member + 1,
        share.members(), 100 * share.fraction(), format_seconds(stage.exchange.decode)));
  }
  for (const GpuShare& gpu : stage.gpus) {
    if (!is_rpc_device(gpu.device)) continue;
    lines.push_back(
        fmt::format("{} is ggml RPC: not authenticated or encrypted", printable(gpu.device)));
  }
  const bool several_devices = device_names(stage).contains('+');
  if (several_devices) {
    std::vector<std::string> parts;
    parts.reserve(stage.devices.size() + 1);
    for (const DeviceSpan& span : stage.devices) {
      parts.push_back(fmt::format("{} on {}", span.layers.text(), span.device));
    }
    if (!stage.head_device.empty()) parts.push_back("head on " + stage.head_device);
    lines.push_back(printable(fmt::format("layers {}", fmt::join(parts, ", "))));
  }
  if (const std::string places = expert_places(stage);
      !places.empty() && (several_devices || stage.paged_bytes > 0)) {
    lines.push_back("experts " + places);
  }
  return lines;
}

std::vector<GpuShare> memory_pools(const Stage& stage) {
  GpuShare ram{"RAM", stage.weight_bytes - stage.paged_bytes,
               stage.resident_bytes - stage.vram_bytes,
               stage.budget_bytes - stage.vram_budget_bytes};
  std::vector<GpuShare> pools = stage.gpus;
  for (const GpuShare& gpu : stage.gpus) ram.weight_bytes -= gpu.weight_bytes;
  pools.push_back(std::move(ram));
  return pools;
}

double first_hop_seconds(const Plan& plan) {
  double seconds = plan.link_seconds;
  for (const Stage& stage : plan.stages) seconds -= stage.hop_seconds;
  return std::max(0.0, seconds);
}

std::vector<Finding> findings(const Plan& plan) {
  std::vector<Finding> found{
      prediction(plan),
      {"First token", format_seconds(plan.first_token_seconds()),
       "after a prompt of " + counted(plan.prompt_tokens, "token")},
      {"Critical path", format_seconds(plan.seconds_per_token) + " a token",
       fmt::format("= {} in {} + {} on links",
                   format_seconds(plan.seconds_per_token - plan.link_seconds),
                   counted(plan.world_size(), "stage"), format_seconds(plan.link_seconds))},
      bottleneck(plan)};
  if (!plan.prefill.stages.empty()) {
    found.push_back({"Prefill pool",
                     fmt::format("takes prompts of {} tokens or more,", plan.prefill.least_tokens),
                     "and sends their caches"});
  }
  if (plan.optimality_gap > 0) {
    const double percent = std::ceil(1000 * plan.optimality_gap) / 10;  // up, so that it stays true
    found.push_back(
        {"Proven gap", fmt::format("{:.1f}%", percent), "is the most by which any plan is better"});
  }
  if (!plan.requantised_to.empty()) {
    found.push_back({"Precision", "requantised to " + plan.requantised_to,
                     "at load, as precision_ladder allows"});
  }
  return found;
}

}  // namespace baton
