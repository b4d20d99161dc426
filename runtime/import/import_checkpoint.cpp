#include "runtime/import/import_checkpoint.hpp"

#include <fmt/ranges.h>
#include <ggml.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "runtime/import/gguf_writer.hpp"
#include "runtime/import/tensor_transfer.hpp"
#include "runtime/import/tokenizer_import.hpp"

namespace baton {
namespace {

constexpr TensorType f32{GGML_TYPE_F32};
constexpr TensorType f16{GGML_TYPE_F16};

double bytes_per_value(TensorType type) {
  return static_cast<double>(type.block_bytes()) / static_cast<double>(type.block_elements());
}

TensorType type_for(const TensorTransfer& transfer, const ImportOptions& options) {
  if (transfer.shape.size() == 1 || transfer.target == "position_embd.weight") return f32;
  const TensorType wanted = options.type.value_or(transfer.source.dtype == "F32" ? f32 : f16);
  const auto fits = [&](TensorType type) { return transfer.shape[1] % type.block_elements() == 0; };
  if (fits(wanted)) return wanted;
  // Smaller blocks, with more bits to make up for their plainer scales.
  for (const TensorType type : {TensorType{GGML_TYPE_Q4_0}, {GGML_TYPE_Q5_0}, {GGML_TYPE_Q8_0}}) {
    if (fits(type) && bytes_per_value(type) > bytes_per_value(wanted)) return type;
  }
  return f16;
}

// Quantised blocks keep their scales in F16, so they share its range.
void check_range(std::span<const float> values, const StoredTensor& source, TensorType type) {
  const bool wide = type == f32 || type.id == GGML_TYPE_BF16;
  const float narrow_limit = type.id == GGML_TYPE_F8_E4M3 ? 448 : 65504;
  const float limit = wide ? std::numeric_limits<float>::max() : narrow_limit;
  const auto bad = std::ranges::find_if_not(values, [=](float x) { return std::abs(x) <= limit; });
  if (bad == values.end()) return;
  if (!std::isfinite(*bad)) {
    throw InputError("{} is damaged: tensor {} holds {}", source.file->path().string(), source.name,
                     *bad);
  }
  throw InputError("tensor {} holds {}, which overflows {}; use 'baton import --type bf16'",
                   source.name, *bad, type.name());
}

void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output) {
  std::error_code absent;
  if (equivalent(input, output, absent)) {
    throw InputError("the output {} is one of the checkpoint's own files", output.string());
  }
}

ModelMap read_settings(const std::filesystem::path& folder) {
  ModelMap map = map_model(Json::read(folder / "config.json"));
  map.metadata.values.merge(import_tokenizer(folder, map.vocabulary).values);
  map.metadata.values["general.name"] = canonical(folder).filename().string();
  map.metadata.values["general.quantization_version"] = std::int64_t{GGML_QNT_VERSION};
  return map;
}

}  // namespace

void ImportOptions::validate() const {
  if (!type || std::ranges::contains(writable_types(), *type)) return;
  std::vector<std::string> names;
  for (const TensorType known : writable_types()) names.push_back(lower_case(known.name()));
  throw InputError("weights cannot be stored as {}; the types are: {}", type->name(),
                   fmt::join(names, ", "));
}

void check_checkpoint_settings(const std::filesystem::path& folder) { read_settings(folder); }

void import_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output,
                       const ImportOptions& options, const Progress& progress) {
  options.validate();
  const ModelMap map = read_settings(folder);
  const auto transfers = match_tensors(map, read_safetensors(folder));
  for (const auto name : checkpoint_settings_names) refuse_to_overwrite(folder / name, output);

  std::vector<TensorInfo> tensors;
  Bytes total = 0;
  for (const TensorTransfer& transfer : transfers) {
    refuse_to_overwrite(transfer.source.file->path(), output);
    tensors.push_back({transfer.target,
                       {transfer.shape.rbegin(), transfer.shape.rend()},
                       type_for(transfer, options)});
    total += transfer.source.bytes;
  }
  for (const auto& [name, values] : map.computed)
    tensors.push_back({name, {std::ssize(values)}, f32});

  GgufWriter writer(output, map.metadata, tensors);
  const std::string step = "importing " + map.metadata.get<std::string>("general.name");
  Bytes done = 0;
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    const StoredTensor& source = transfers[i].source;
    transfers[i].read_rows([&](std::span<const float> rows) {
      if (progress) progress(step, done, total);
      check_range(rows, source, tensors[i].type);
      writer.append_rows(rows);
      done += rows.size() * (source.bytes / tensors[i].elements());
    });
  }
  for (const auto& [name, values] : map.computed) writer.append_rows(values);
  writer.finish();
  if (progress) progress(step, total, total);
}

}  // namespace baton
