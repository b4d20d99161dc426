#include <fmt/format.h>

#include "base/temp_dir.hpp"
#include "planner/model_cost.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// Rows of a manifest, from lines with spaces for tabs. Each '#' in them stands for `count` numbers.
std::string rows(std::string_view lines, int count = 1, char mark = '#') {
  std::string text;
  for (int number = 0; number < count; ++number) {
    for (const char c : lines) {
      text += c == mark ? std::to_string(number) : std::string(1, c == ' ' ? '\t' : c);
    }
  }
  return text;
}

ModelCost priced(const std::string& manifest) {
  return price_model(read_index(TempDir().write("m.tsv", manifest)), {.experts_used = 2});
}

std::string costs(const std::string& manifest) {
  const ModelCost model = priced(manifest);
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {}", model.embedding_bytes, model.head_bytes,
                  model.tied_bytes, model.unused_bytes, model.width, model.widest_activation,
                  model.vocabulary, model.experts, model.notes.size());
  for (const LayerCost& layer : model.layers) {
    text +=
        fmt::format("\n{} {} {} {} {} {}", layer.dense_bytes, layer.expert_bytes, layer.dense_flops,
                    layer.expert_flops, layer.cache.bytes({}), layer.kernels.inner_width);
  }
  return text;
}

std::string gguf_attention() {
  return rows(
             "token_embd.weight 64,1000 F16\noutput_norm.weight 64 F32\n"
             "output.weight 64,1000 F16\n") +
         rows(
             "blk.#.attn_norm.weight 64 F32\nblk.#.attn_q.weight 64,128 F16\n"
             "blk.#.attn_k.weight 64,32 F16\nblk.#.attn_v.weight 64,32 F16\n"
             "blk.#.attn_output.weight 128,64 F16\n",
             2);
}

std::string attention(const std::string& prefix = "model.") {
  std::string text = rows(prefix + "embed_tokens.weight 1000,64 F16\n" + prefix +
                          "norm.weight (64,) F32\nlm_head.weight [1000,64] F16\n");
  for (const char* row : {"input_layernorm.weight 64 F32", "self_attn.q_proj.weight 128,64 F16",
                          "self_attn.k_proj.weight 32,64 F16", "self_attn.v_proj.weight 32,64 F16",
                          "self_attn.o_proj.weight 64,128 F16"}) {
    text += rows(prefix + "layers.#." + row + '\n', 2);
  }
  return text;
}

std::string each_expert(int experts) {
  return rows(rows("model.layers.#.mlp.experts.@.up_proj.weight 96,64 F16\n"
                   "model.layers.#.mlp.experts.@.down_proj.weight 64,96 F16\n",
                   experts, '@'),
              2);
}

TEST_CASE("Hugging Face's names cost what GGUF's do, under any wrapper") {
  for (const char* prefix : {"", "model.", "model.language_model.", "language_model.model."}) {
    CHECK(costs(attention(prefix)) == costs(gguf_attention()));
  }
}

TEST_CASE("experts cost the same one by one, fused either way round, or in four-bit blocks") {
  const auto gguf = [](const char* up, const std::string& type = "F16") {
    return costs(gguf_attention() + rows(fmt::format("blk.#.{} {}\nblk.#.ffn_down_exps.weight "
                                                     "96,64,4 {}\n",
                                                     up, type, type) +
                                             "blk.#.ffn_down_shexp.weight 160,64 F16\n",
                                         2));
  };
  const std::string base =
      attention() + rows("model.layers.#.mlp.shared_experts.down_proj.weight 64,160 F16\n", 2);
  const auto fused = [&](std::initializer_list<std::string> parts) {
    std::string text = base;
    for (const std::string& part : parts)
      text += rows("model.layers.#.mlp.experts." + part + '\n', 2);
    return costs(text);
  };
  CHECK(costs(base + each_expert(4)) == gguf("ffn_up_exps.weight 64,96,4"));
  constexpr const char* both = "ffn_gate_up_exps.weight 64,192,4";
  CHECK(fused({"gate_up_proj 4,192,64 F16", "down_proj 4,64,96 F16"}) == gguf(both));
  CHECK(fused({"gate_up_proj 4,64,192 F16", "down_proj 4,96,64 F16"}) == gguf(both));
  CHECK(fused({"gate_up_proj_blocks 4,192,2,16 U8", "gate_up_proj_scales 4,192,2 U8",
               "down_proj_blocks 4,64,3,16 U8", "down_proj_scales 4,64,3 U8"}) ==
        gguf(both, "MXFP4"));
}

TEST_CASE("GPT-2's transposed matrices and tied table cost what a GGUF's do") {
  CHECK(costs(rows("transformer.wte.weight 1000,64 F32\ntransformer.wpe.weight 32,64 F32\n"
                   "transformer.ln_f.weight 64 F32\ntransformer.h.0.attn.c_attn.weight 64,192 F32\n"
                   "transformer.h.0.attn.c_proj.weight 64,64 F32\n"
                   "transformer.h.0.mlp.c_fc.weight 64,256 F32\n"
                   "transformer.h.0.mlp.c_proj.weight 256,64 F32\n")) ==
        costs(rows("token_embd.weight 64,1000 F32\nposition_embd.weight 64,32 F32\n"
                   "output_norm.weight 64 F32\nblk.0.attn_qkv.weight 64,192 F32\n"
                   "blk.0.attn_output.weight 64,64 F32\nblk.0.ffn_up.weight 64,256 F32\n"
                   "blk.0.ffn_down.weight 256,64 F32\n")));
}

TEST_CASE("vision towers and multi-token blocks are unused") {
  const ModelCost model =
      priced(attention() + rows("model.visual.blocks.7.attn.qkv.weight 10 F8_E4M3\n"
                                "vision_tower.layers.9.scale [] F32\n"
                                "mtp.layers.0.mlp.up_proj.weight 100 U8\n"
                                "model.layers.2.eh_proj.weight 1000 u8\n"
                                "model.layers.2.mlp.up_proj.weight 10000 U8\n"));
  CHECK(model.layer_count() == 2);
  CHECK(model.unused_bytes == 11'114);
}

TEST_CASE("packed matrices, latents and delta networks give their caches") {
  const ModelCost model =
      priced(rows("model.embed_tokens.weight 1000,64 F16\n"
                  "model.layers.0.self_attn.k_proj.qweight 64,4 I32\n"
                  "model.layers.0.self_attn.k_proj.scales 1,32 F16\n"
                  "model.layers.1.self_attn.kv_a_proj_with_mqa.weight 48,64 F8_E4M3\n"
                  "model.layers.2.linear_attn.conv1d.weight 256,1,4 F32\n"
                  "model.layers.2.linear_attn.norm.weight 16 F32\n"
                  "model.layers.2.linear_attn.out_proj.weight 64,128 F16\n"));
  CHECK(model.layers[0].cache.key_width == 32);
  CHECK(model.layers[0].dense_bytes == 64 * 4 * 4 + 32 * 2);
  CHECK(model.layers[1].cache.kind == CacheKind::latent);
  CHECK(model.layers[1].cache.key_width == 48);
  CHECK(model.layers[2].cache.state_bytes == (128 * 16 + 3 * 256) * 4);
}

TEST_CASE("blocks whose scales are themselves quantised keep their size") {
  const ModelCost model =
      priced(rows("layers.0.attn.k_proj.weight 32,64 F16\n"
                  "layers.0.mlp.up_proj_blocks 544 U8\n"
                  "layers.0.mlp.up_proj_scales 32 Q8_0\n"));
  CHECK(model.checkpoint_bytes() == 32 * 64 * 2 + 544 + 34);
}

TEST_CASE("a missing or unlike expert, a missing layer or two names for one tensor is refused") {
  const auto with = [](const std::string& row) {
    return [=] { priced(attention() + each_expert(2) + rows(row)); };
  };
  check_refuses(with("model.layers.0.mlp.experts.3.up_proj.weight 96,64 F16"), {"expert 2"});
  check_refuses(with("model.layers.0.mlp.experts.2.up_proj.weight 96,32 F16"), {"differ"});
  check_refuses(with("model.layers.3.input_layernorm.weight 64 F32"), {"layer 2", "missing"});
  check_refuses(with("norm.weight 64 F32"), {"model.norm.weight", "same tensor"});
  check_refuses(with("model.layers.0.mlp.experts.up_proj 2,96,64 F16"), {"ffn_up_exps", "parts"});
  check_refuses(with("model.layers.0.mlp.w2.weight 64,96 F16\n"
                     "model.layers.0.mlp.w2.qweight 12,64 I32\n"
                     "model.layers.0.mlp.w2.scales 1,64 F16"),
                {"blk.0.ffn_down.weight", "parts"});
}

}  // namespace
}  // namespace baton::testing
