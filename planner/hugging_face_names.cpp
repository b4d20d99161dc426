#include "planner/hugging_face_names.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/text.hpp"
#include "planner/blocks.hpp"

namespace baton {
namespace {

// A GGUF name, and Hugging Face's names for the same thing between spaces.
struct Alias {
  std::string_view gguf;
  std::string_view others;
};

constexpr std::string_view wrappers =
    "model language_model text_model transformer gpt_neox backbone decoder thinker llm";
constexpr std::string_view layer_lists = "layers h blocks";
constexpr std::string_view mixers =
    "self_attn self_attention attention attn linear_attn mamba mixer";
constexpr std::string_view feed_forwards = "mlp feed_forward block_sparse_moe moe ffn";
constexpr std::string_view other_senses =
    "vision_tower vision_model vision_encoder vision visual embed_vision multi_modal_projector "
    "mm_projector mlp1 aligner audio_tower audio_model embed_audio";
constexpr std::string_view multi_token_parts = "eh_proj enorm hnorm shared_head embed_tokens";

constexpr Alias outside_layers[] = {
    {"token_embd", "embed_tokens wte word_embeddings embed_in embeddings tok_embeddings embed"},
    {"position_embd", "wpe embed_positions"},
    {"per_layer_token_embd", "embed_tokens_per_layer"},
    {"output_norm", "norm ln_f norm_f final_layer_norm final_layernorm"},
    {"output", "lm_head embed_out head"}};

// Those whose last word alone would mislead.
constexpr Alias in_layer[] = {{"attn_norm", "input_layernorm ln_1 attention_norm norm"},
                              {"ffn_norm", "post_attention_layernorm ln_2"},
                              {"ssm_out", "linear_attn.out_proj mamba.out_proj mixer.out_proj"},
                              {"shortconv.conv", "conv.conv"}};

constexpr Alias in_mixer[] = {{"attn_q", "q_proj wq"},
                              {"attn_k", "k_proj wk"},
                              {"attn_v", "v_proj wv"},
                              {"attn_qkv", "qkv_proj c_attn query_key_value Wqkv wqkv W_pack"},
                              {"attn_output", "o_proj out_proj c_proj dense wo"},
                              {"attn_kv_a_mqa", "kv_a_proj_with_mqa"},
                              {"indexer.attn_k", "indexer.wk"},
                              {"indexer.k_proj", "indexer.k_proj"},
                              {"indexer_compressor_gate", "indexer.index_kpool_compress_gate"},
                              {"ssm_a", "A_log"},
                              {"ssm_x", "x_proj"},
                              {"ssm_norm", "norm"},
                              {"ssm_conv1d", "conv1d"},
                              {"ssm_conv1d_q", "q_conv1d"},
                              {"ssm_conv1d_k", "k_conv1d"},
                              {"ssm_conv1d_v", "v_conv1d"}};

constexpr Alias in_feed_forward[] = {{"ffn_gate", "gate_proj w1"},
                                     {"ffn_up", "up_proj w3 c_fc fc1 dense_h_to_4h"},
                                     {"ffn_gate_up", "gate_up_proj"},
                                     {"ffn_down", "down_proj w2 c_proj fc2 dense_4h_to_h"},
                                     {"ffn_gate_inp", "gate router"}};

bool lists(std::string_view words, std::string_view word) {
  for (std::size_t at = words.find(word); at != words.npos; at = words.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return true;
  }
  return false;
}

// Empty if there is none.
std::string alias_of(std::span<const Alias> aliases, std::string_view stem) {
  const auto found =
      std::ranges::find_if(aliases, [&](const Alias& alias) { return lists(alias.others, stem); });
  return std::string(found == aliases.end() ? "" : found->gguf);
}

std::string_view first_word(std::string_view path) { return path.substr(0, path.find('.')); }

std::string_view after_first_word(std::string_view path) {
  return path.substr(std::min(first_word(path).size() + 1, path.size()));
}

// Drops the first word if `words` lists it and more follow.
bool skip(std::string_view& path, std::string_view words) {
  if (after_first_word(path).empty() || !lists(words, first_word(path))) return false;
  path = after_first_word(path);
  return true;
}

std::optional<std::uint64_t> take_number(std::string_view& path) {
  const auto number = parse_number<std::uint64_t>(first_word(path));
  if (number) path = after_first_word(path);
  return number;
}

std::string_view unwrapped(std::string_view path) {
  while (skip(path, wrappers)) continue;
  return path;
}

std::optional<std::uint64_t> take_layer(std::string_view& path) {
  std::string_view rest = path;
  const auto layer = skip(rest, layer_lists) ? take_number(rest) : std::nullopt;
  if (layer) path = rest;
  return layer;
}

// "a.b.weight" is the part "weight" of "a.b". Fused experts have "_bias" for ".bias", or no part.
std::pair<std::string_view, std::string_view> stem_and_part(std::string_view path) {
  const std::size_t dot = path.rfind('.');
  const std::string_view last = path.substr(dot + 1);
  if (dot != path.npos && (last.starts_with("weight") ||
                           lists("bias qweight qzeros scales scale g_idx input_scale", last))) {
    return {path.substr(0, dot), last == "weight_packed" ? "weight" : last};
  }
  if (const std::size_t at = path.rfind("_proj_"); at != path.npos) {
    const std::string_view part = path.substr(at + 6);
    if (lists("bias blocks scales scale_inv", part)) return {path.substr(0, at + 5), part};
  }
  return {path, "weight"};
}

struct Renamed {
  std::string name;
  std::optional<std::uint64_t> expert;  // if the tensor is one expert's
};

Renamed feed_forward_stem(std::string_view stem) {
  const bool routed = skip(stem, "experts");
  const bool shared = !routed && skip(stem, "shared_expert shared_experts");
  const auto expert = routed ? take_number(stem) : std::nullopt;
  const std::string known = alias_of(in_feed_forward, stem);
  const char* suffix = routed ? "_exps" : shared ? "_shexp" : "";
  return {(known.empty() ? fmt::format("ffn_{}", stem) : known) + suffix, expert};
}

Renamed layer_stem(std::string_view stem) {
  if (std::string known = alias_of(in_layer, stem); !known.empty()) return {std::move(known)};
  if (lists(multi_token_parts, first_word(stem))) return {fmt::format("nextn.{}", stem)};
  std::string_view inner = stem;
  if (skip(inner, feed_forwards)) return feed_forward_stem(inner);
  if (!skip(inner, mixers)) return {std::string(stem)};
  if (std::string known = alias_of(in_mixer, inner); !known.empty()) return {std::move(known)};
  // Some hybrids call every layer's body a mixer, whatever it is.
  return first_word(stem) == "mixer" ? feed_forward_stem(inner) : Renamed{std::string(stem)};
}

Renamed renamed(const std::string& name) {
  std::string_view path = unwrapped(name);
  if (lists(other_senses, first_word(path))) return {"v." + name};
  if (path.starts_with("mtp")) return {"nextn." + name};
  if (name.ends_with(".attn.bias") || name.ends_with(".masked_bias") ||
      name.ends_with(".inv_freq")) {
    return {"buffer." + name};
  }
  const auto layer = take_layer(path);
  const auto [stem, part] = stem_and_part(path);
  if (!layer) {
    const std::string known = alias_of(outside_layers, stem);
    return {known.empty() ? std::string(path) : fmt::format("{}.{}", known, part)};
  }
  const Renamed inner = layer_stem(stem);
  return {fmt::format("blk.{}.{}.{}", *layer, inner.name, part), inner.expert};
}

// Only the embedding is sure to be neither square nor packed. Without one, PyTorch's order holds.
bool is_outermost_first(const std::vector<TensorInfo>& tensors, std::int64_t width) {
  const auto table = std::ranges::find(tensors, "token_embd.weight", &TensorInfo::name);
  return table == tensors.end() || table->dim(0) != width || table->dim(1) == width;
}

// GPT-2's matrices and some fused experts are stored with their inputs outermost.
void undo_transposition(TensorInfo& tensor, std::int64_t width) {
  if (tensor.dims.size() < 2 || tensor.type.name().starts_with('I')) return;  // may be packed
  const bool reads = reads_hidden_state(tensor.name);
  const bool writes = tensor.name.contains(".ffn_down");
  if ((reads && tensor.dim(1) == width) || (writes && tensor.dim(0) == width)) {
    if (tensor.name.ends_with(".weight")) std::swap(tensor.dims[0], tensor.dims[1]);
  }
}

// Four-bit matrices come as several tensors, whose shapes only tell the matrix's together.
void unpack(std::vector<TensorInfo>& tensors) {
  std::map<std::string, TensorInfo*> scales;
  for (TensorInfo& tensor : tensors) {
    if (tensor.name.ends_with(".scales")) scales[tensor.name] = &tensor;
  }
  for (TensorInfo& tensor : tensors) {
    const std::string stem = tensor.name.substr(0, tensor.name.rfind('.'));
    const auto found = scales.find(stem + ".scales");
    if (found == scales.end()) continue;
    TensorInfo& scale = *found->second;
    if (tensor.name.ends_with(".qweight") && tensor.elements() % scale.dim(0) == 0) {  // GPTQ, AWQ
      const std::int64_t matrices = tensor.dim(2);
      if (tensor.elements() / scale.dim(0) % matrices != 0) continue;
      tensor.dims = {tensor.elements() / scale.dim(0) / matrices, scale.dim(0), matrices};
      tensor.name = stem + ".weight";
    } else if (tensor.name.ends_with(".blocks") && scale.type.block_elements() == 1 &&
               tensor.bytes() == 16 * scale.bytes()) {
      tensor = {stem + ".weight", scale.dims, TensorType::parse("MXFP4")};
      tensor.dims[0] *= 32 * static_cast<std::int64_t>(scale.type.block_bytes());
      scale.name.clear();  // ggml's blocks hold their scales
    }
  }
  std::erase_if(tensors, [](const TensorInfo& tensor) { return tensor.name.empty(); });
}

// The tensors of one name in one layer, by expert.
using Experts = std::map<std::uint64_t, const TensorInfo*>;

TensorInfo stacked(const std::string& name, const Experts& experts, bool reversed) {
  const TensorInfo& first = *experts.begin()->second;
  std::uint64_t expected = 0;
  for (const auto& [number, tensor] : experts) {
    if (number != expected++) {
      throw InputError("there is a tensor '{}', but none like it for expert {}", tensor->name,
                       expected - 1);
    }
    if (tensor->dims != first.dims || tensor->type != first.type) {
      throw InputError("'{}' and '{}' differ in dims or type", first.name, tensor->name);
    }
  }
  const std::int64_t inner = reversed ? first.dims.back() : first.dims.front();
  return {name, {inner, first.elements() / inner, std::ssize(experts)}, first.type};
}

// Stacking and unpacking make names, which the manifest may also list in their own right.
void check_distinct(const std::vector<TensorInfo>& tensors) {
  std::set<std::string_view> names;
  for (const TensorInfo& tensor : tensors) {
    if (!names.insert(tensor.name).second)
      throw InputError("the tensor '{}' is listed both whole and in parts", tensor.name);
  }
}

}  // namespace

bool has_hugging_face_names(const std::vector<TensorInfo>& tensors) {
  return std::ranges::any_of(tensors, [](const TensorInfo& tensor) {
    std::string_view path = unwrapped(tensor.name);
    return take_layer(path).has_value();
  });
}

std::vector<TensorInfo> as_in_gguf(const std::vector<TensorInfo>& tensors) {
  std::vector<TensorInfo> result;
  std::map<std::string, Experts> experts;
  std::map<std::pair<std::string, std::optional<std::uint64_t>>, std::string_view> origins;
  for (const TensorInfo& tensor : tensors) {
    const auto [name, expert] = renamed(tensor.name);
    if (const auto [other, added] = origins.try_emplace({name, expert}, tensor.name); !added) {
      throw InputError("'{}' and '{}' name the same tensor", other->second, tensor.name);
    }
    if (expert) {
      experts[name][*expert] = &tensor;
    } else {
      result.push_back({name, tensor.dims, tensor.type});
    }
  }
  const std::int64_t width = model_width(result);
  const bool reversed = is_outermost_first(result, width);
  for (TensorInfo& tensor : result) {
    if (reversed) std::ranges::reverse(tensor.dims);
    undo_transposition(tensor, width);
  }
  for (const auto& [name, each] : experts) result.push_back(stacked(name, each, reversed));
  unpack(result);
  check_distinct(result);
  return result;
}

}  // namespace baton
