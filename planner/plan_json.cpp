#include <nlohmann/json.hpp>

#include "planner/device_choice.hpp"
#include "planner/report.hpp"
#include "planner/wording.hpp"

namespace baton {
namespace {

using Json = nlohmann::ordered_json;

Json stage_json(const Stage& stage) {
  Json devices = Json::array();
  for (const auto& [device, layers] : stage.devices) {
    devices.push_back({{"device", device}, {"layers", {layers.begin, layers.end}}});
  }
  Json gpus = Json::array();
  for (const GpuShare& gpu : stage.gpus) {
    gpus.push_back({{"device", gpu.device},
                    {"weight_bytes", gpu.weight_bytes},
                    {"resident_bytes", gpu.resident_bytes},
                    {"budget_bytes", gpu.budget_bytes}});
    if (is_rpc_device(gpu.device)) gpus.back()["authenticated"] = false;
  }
  return {{"addr", stage.address.text()},
          {"rank", stage.rank},
          {"layers", {stage.layers.begin, stage.layers.end}},
          {"weight_bytes", stage.weight_bytes},
          {"paged_bytes", stage.paged_bytes},
          {"cache_bytes", stage.cache_bytes},
          {"resident_bytes", stage.resident_bytes},
          {"budget_bytes", stage.budget_bytes},
          {"seconds", stage.seconds},
          {"prefill_seconds", stage.prefill_seconds},
          {"hop_seconds", stage.hop_seconds},
          {"devices", devices},
          {"gpus", gpus}};
}

// A group is one stage, with its leader's address and its members' bytes together.
Json stages_json(std::span<const Stage> stages) {
  Json list = Json::array();
  for (const std::span<const Stage> crew : crews_of(stages)) {
    Stage all = crew.front();
    for (const auto bytes : {&Stage::weight_bytes, &Stage::paged_bytes, &Stage::cache_bytes,
                             &Stage::resident_bytes, &Stage::budget_bytes}) {
      for (const Stage& member : crew.subspan(1)) all.*bytes += member.*bytes;
    }
    all.seconds = time_of(crew).decode;
    all.prefill_seconds = time_of(crew).prefill;
    Json& entry = list.emplace_back(stage_json(all));
    if (crew.size() == 1) continue;
    entry["collective_seconds"] = all.exchange.decode;
    for (const Stage& member : crew)
      entry["members"].emplace_back(stage_json(member))["share"] = member.share.fraction();
  }
  return list;
}

Json model_json(const ModelCost& model, const Workload& workload) {
  const ModelTotals totals(model, workload);
  return {{"name", model.name},
          {"layers", model.layer_count()},
          {"growing_cache_layers", growing_caches(model)},
          {"tensors", model.tensor_count},
          {"bytes", model.checkpoint_bytes()},
          {"dense_bytes", totals.dense_bytes},
          {"expert_bytes", totals.expert_bytes + model.unused_expert_bytes},
          {"embedding_bytes", model.embedding_bytes},
          {"head_bytes", model.head_bytes},
          {"tied_bytes", model.tied_bytes},
          {"unused_bytes", model.unused_bytes},
          {"unused_expert_bytes", model.unused_expert_bytes},
          {"cache_bytes", totals.cache_bytes},
          {"experts", model.experts},
          {"experts_used", model.experts_used},
          {"hop_width", model.hop_width}};
}

}  // namespace

std::string plan_json(const ModelCost& model, const Workload& workload, const Plan& plan) {
  std::vector<std::string> notes = model.notes;
  notes.append_range(plan.notes);
  Json json{{"stages", stages_json(plan.stages)},
            {"standbys", Json::array()},
            {"unused", Json::array()},
            {"seconds_per_token", plan.seconds_per_token},
            {"tokens_per_second", plan.tokens_per_second},
            {"seconds_to_first_token", plan.first_token_seconds()},
            {"prompt_tokens", workload.prompt_tokens},
            {"context", workload.context},
            {"streams", workload.streams},
            {"decode_batch", plan.decode_batch},
            {"bottleneck",
             {{"addr", plan.stages.at(plan.bottleneck.stage).address.text()},
              {"is_link", plan.bottleneck.is_link},
              {"share", plan.bottleneck.share}}},
            {"optimality_gap", plan.optimality_gap},
            {"requantised_to", plan.requantised_to.empty() ? Json() : Json(plan.requantised_to)},
            {"model", model_json(model, workload)},
            {"notes", notes}};
  if (!plan.prefill.stages.empty()) {
    json["prefill"] = {{"stages", stages_json(plan.prefill.stages)},
                       {"least_tokens", plan.prefill.least_tokens}};
  }
  for (const Standby& standby : plan.standbys) {
    json["standbys"].emplace_back(stage_json(standby.stage))["standby_for"] = standby.backs.text();
  }
  for (const UnusedNode& node : plan.unused) {
    json["unused"].push_back({{"addr", node.address.text()}, {"reason", node.reason}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace baton
