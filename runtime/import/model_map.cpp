#include "runtime/import/model_map.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "runtime/import/rope_settings.hpp"

namespace baton {
namespace {

using enum Module::Layout;

void expect_one_of(const Json& setting, std::initializer_list<std::string_view> names) {
  if (setting && !std::ranges::contains(names, setting.as<std::string>())) setting.refuse();
}

// A window as long as the context hides nothing. Without the key, transformers assumes 4096.
void refuse_sliding_window(const Json& config) {
  const Json window = config["sliding_window"];
  const std::int64_t context = config["max_position_embeddings"].as_count();
  if ((window.is_absent() ? 4096 : window.as_or(context)) < context) {
    window.refuse(
        fmt::format("limits attention within the context of {}, which is not supported", context));
  }
}

// How one of Llama's descendants differs from it.
struct Variant {
  const char* architecture;
  Module::Layout query_key_layout = plain;
  bool input_bias = false;  // of query, key and value
  bool output_bias = false;
  bool feed_forward_bias = false;
  std::int64_t default_head_size = 0;  // 0 shares the width among the heads
};

ModelMap llama_family(const Json& config, const Variant& variant) {
  expect_one_of(config["hidden_act"], {"silu", "swish"});
  const std::int64_t width = config["hidden_size"].as_count();
  const std::int64_t inner = config["intermediate_size"].as_count();
  const std::int64_t heads = config["num_attention_heads"].as_count();
  const std::int64_t kv_heads = config["num_key_value_heads"].as_count_or(heads);
  if (heads % kv_heads != 0) config["num_key_value_heads"].refuse("must divide the heads");
  if (heads > width) config["num_attention_heads"].refuse("is more than hidden_size");
  const std::int64_t head = config["head_dim"].as_count_or(
      variant.default_head_size != 0 ? variant.default_head_size : width / heads);

  ModelMap map{.architecture = variant.architecture,
               .layer_count = config["num_hidden_layers"].as_count(),
               .head_size = head,
               .tied = config["tie_word_embeddings"].as_or(false),
               .root = "model.",
               .embedding = "embed_tokens",
               .layers = "layers",
               .unused = {".rotary_emb.inv_freq"}};
  map.set("embedding_length", width);
  map.set("feed_forward_length", inner);
  map.set("attention.head_count", heads);
  map.set("attention.head_count_kv", kv_heads);
  map.set("attention.key_length", head);
  map.set("attention.value_length", head);
  map.set("attention.layer_norm_rms_epsilon", config["rms_norm_eps"].as_positive_or(1e-6));
  map_rope(config, map);

  const Module::Layout layout = variant.query_key_layout;
  map.outer_modules = {{"norm", "output_norm", {width}}};
  map.layer_modules = {
      {"input_layernorm", "attn_norm", {width}},
      {"self_attn.q_proj", "attn_q", {heads * head, width}, variant.input_bias, layout},
      {"self_attn.k_proj", "attn_k", {kv_heads * head, width}, variant.input_bias, layout},
      {"self_attn.v_proj", "attn_v", {kv_heads * head, width}, variant.input_bias},
      {"self_attn.o_proj", "attn_output", {width, heads * head}, variant.output_bias},
      {"post_attention_layernorm", "ffn_norm", {width}},
      {"mlp.gate_proj", "ffn_gate", {inner, width}, variant.feed_forward_bias},
      {"mlp.up_proj", "ffn_up", {inner, width}, variant.feed_forward_bias},
      {"mlp.down_proj", "ffn_down", {width, inner}, variant.feed_forward_bias},
  };
  return map;
}

ModelMap llama(const Json& config) {
  const bool attention_bias = config["attention_bias"].as_or(false);
  return llama_family(config, {.architecture = "llama",
                               .query_key_layout = rotary_pairs,
                               .input_bias = attention_bias,
                               .output_bias = attention_bias,
                               .feed_forward_bias = config["mlp_bias"].as_or(false)});
}

ModelMap mistral(const Json& config) {
  refuse_sliding_window(config);
  return llama_family(config, {.architecture = "llama", .query_key_layout = rotary_pairs});
}

void refuse_qwen_window(const Json& config) {
  if (!config["use_sliding_window"].as_or(false)) return;
  const auto types = config["layer_types"].items();
  const auto slides = [](const Json& type) { return type.as<std::string>() != "full_attention"; };
  if (types.empty() ? config["max_window_layers"].as_or<std::int64_t>(28) <
                          config["num_hidden_layers"].as_count()
                    : std::ranges::any_of(types, slides)) {
    refuse_sliding_window(config);
  }
}

ModelMap qwen2(const Json& config) {
  refuse_qwen_window(config);
  return llama_family(config, {.architecture = "qwen2", .input_bias = true});
}

ModelMap qwen3(const Json& config) {
  refuse_qwen_window(config);
  config["attention_bias"].expect(false);
  ModelMap map = llama_family(config, {.architecture = "qwen3", .default_head_size = 128});
  map.layer_modules.push_back({"self_attn.q_norm", "attn_q_norm", {map.head_size}});
  map.layer_modules.push_back({"self_attn.k_norm", "attn_k_norm", {map.head_size}});
  return map;
}

ModelMap gpt2(const Json& config) {
  expect_one_of(config["activation_function"], {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"});
  config["scale_attn_weights"].expect(true);
  config["scale_attn_by_inverse_layer_idx"].expect(false);
  config["add_cross_attention"].expect(false);
  const std::int64_t width = config["n_embd"].as_count();
  const std::int64_t inner = config["n_inner"].as_count_or(4 * width);
  const std::int64_t context = config["n_positions"].as_count();
  if (width % config["n_head"].as_count() != 0) config["n_head"].refuse("must divide n_embd");

  ModelMap map{.architecture = "gpt2",
               .layer_count = config["n_layer"].as_count(),
               .tied = config["tie_word_embeddings"].as_or(true),
               .root = "transformer.",
               .embedding = "wte",
               .layers = "h",
               .unused = {".attn.bias", ".attn.masked_bias"}};
  map.set("context_length", context);
  map.set("embedding_length", width);
  map.set("feed_forward_length", inner);
  map.set("attention.head_count", config["n_head"].as_count());
  map.set("attention.layer_norm_epsilon", config["layer_norm_epsilon"].as_positive_or(1e-5));
  map.outer_modules = {
      {"wpe", "position_embd", {context, width}},
      {"ln_f", "output_norm", {width}, true},
  };
  map.layer_modules = {
      {"ln_1", "attn_norm", {width}, true},
      {"attn.c_attn", "attn_qkv", {3 * width, width}, true, transposed},
      {"attn.c_proj", "attn_output", {width, width}, true, transposed},
      {"ln_2", "ffn_norm", {width}, true},
      {"mlp.c_fc", "ffn_up", {inner, width}, true, transposed},
      {"mlp.c_proj", "ffn_down", {width, inner}, true, transposed},
  };
  return map;
}

struct Architecture {
  std::string_view class_name;
  std::string_view model_type;
  ModelMap (*map)(const Json& config);
};

constexpr std::array architectures{
    Architecture{"LlamaForCausalLM", "llama", llama},
    Architecture{"MistralForCausalLM", "mistral", mistral},
    Architecture{"Qwen2ForCausalLM", "qwen2", qwen2},
    Architecture{"Qwen3ForCausalLM", "qwen3", qwen3},
    Architecture{"GPT2LMHeadModel", "gpt2", gpt2},
};

const Architecture& architecture_of(const Json& config) {
  const auto classes = config["architectures"].items();
  const Json setting = classes.empty() ? config["model_type"] : classes.front();
  const auto name = setting.as<std::string>();
  std::vector<std::string_view> known;
  for (const Architecture& entry : architectures) {
    if (name == entry.class_name || name == entry.model_type) return entry;
    known.push_back(entry.class_name);
  }
  setting.refuse(fmt::format("is not supported; these are: {}", fmt::join(known, ", ")));
}

}  // namespace

ModelMap map_model(const Json& config) {
  for (const std::string_view key : {"quantization_config", "quantization"}) {
    if (config[key]) config[key].refuse("is not supported; import the unquantised checkpoint");
  }
  ModelMap map = architecture_of(config).map(config);
  map.vocabulary = config["vocab_size"].as_count();
  map.metadata.values["general.architecture"] = map.architecture;
  map.set("vocab_size", map.vocabulary);
  map.set("block_count", map.layer_count);
  return map;
}

}  // namespace baton
