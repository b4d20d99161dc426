// A manifest, from its text to the costs that placement reads.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.hpp"
#include "planner/model_cost.hpp"
#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

// Bars stand for tabs.
constexpr std::string_view manifests[] = {
    R"(# baton manifest 1
token_embd.weight|256,512|Q4_K
output_norm.weight|256|F32
rope_freqs.weight|64|F32
blk.0.attn_k.weight|256,128|Q8_0
blk.0.attn_v.weight|256,128|Q6_K
blk.0.ffn_down.weight|512,256|F16
blk.1.attn_qkv.weight|256,768|BF16
blk.1.attn_output.weight|256,256|Q4_0
blk.2.ffn_up.weight|256,512|F16
blk.3.nextn.eh_proj.weight|512,256|F16
)",
    ("\xEF\xBB\xBFMy model\r\nname|dims|type\r\n\"output.weight\"|[512, 256]|q8_0||\r"
     "blk.0.attn_norm.weight|(256,)|f32\nblk.0.attn_k.weight|64,256|f8_e4m3\nscale|[]|u8"),
    R"(blk.0.attn_kv_a_mqa.weight|256,64|Q8_0
blk.0.indexer.attn_k.weight|256,32|F16
blk.0.indexer.k_proj.weight|256,32|F16
blk.0.hc_attn.weight|1024,24|F32
blk.0.ffn_up_exps.weight|256,64,32|IQ1_S
blk.0.ffn_down_exps.weight|64,256,32|Q4_0
)",
    R"(blk.0.ssm_conv1d.weight|4,640|F32
blk.0.ssm_norm.weight|128,4|F32
blk.0.ssm_out.weight|512,256|F16
blk.1.ssm_conv1d_k.weight|4,256|F32
blk.1.ssm_a|8|F32
blk.1.attn_k.weight|256,256|F16
blk.1.attn_v.weight|256,256|F16
blk.2.ssm_x.weight|512,48|F16
blk.2.ssm_a|16,512|F32
blk.3.shortconv.conv.weight|3,256|F32
)",
    R"(model.embed_tokens.weight|512,256|BF16
model.norm.weight|256|BF16
model.layers.0.self_attn.k_proj.weight|128,256|BF16
model.layers.0.self_attn.rotary_emb.inv_freq|64|F32
model.layers.0.mlp.experts.0.down_proj.weight|256,64|BF16
model.layers.0.mlp.experts.1.down_proj.weight|256,64|BF16
model.layers.0.mlp.shared_expert.up_proj.weight|64,256|BF16
model.layers.1.mixer.conv1d.weight|640,1,4|F32
visual.blocks.0.attn.qkv.weight|96,32|F16
mtp.fc.weight|256,512|F16
)",
    R"(layers.0.attn.k_proj.qweight|32,128|I32
layers.0.attn.k_proj.scales|2,128|F16
layers.0.mlp.experts.0.w1.qweight|32,64|I32
layers.0.mlp.experts.0.w1.scales|2,64|F16
)",
    R"(layers.0.mlp.experts.down_proj_blocks|4,256,8,16|U8
layers.0.mlp.experts.down_proj_scales|4,256,8|U8
layers.0.mlp.experts.down_proj_bias|4,256|BF16
)",
    R"(wte.weight|512,256|F32
h.0.ln_1.weight|256|F32
h.0.attn.c_attn.weight|256,768|F32
h.0.mlp.c_proj.weight|1024,256|F32
)"};

// Through a file in memory, as a disk would be most of the work.
TensorIndex read_text(std::string_view text) {
  const Descriptor file(::memfd_create("manifest", 0));
  BATON_ASSERT(::write(file.get(), text.data(), text.size()) == std::ssize(text));
  return read_manifest(fmt::format("/proc/self/fd/{}", file.get()));
}

// What TensorIndex promises, on which all later arithmetic rests.
Bytes checked_bytes(const TensorIndex& index) {
  std::vector<std::string_view> names;
  Bytes bytes = 0;
  for (const TensorInfo& tensor : index.tensors) {
    BATON_ASSERT(tensor.elements() > 0 && tensor.elements() % tensor.type.block_elements() == 0);
    names.push_back(tensor.name);
    bytes += tensor.bytes();
  }
  std::ranges::sort(names);
  BATON_ASSERT(std::ranges::adjacent_find(names) == names.end());
  BATON_ASSERT(bytes <= max_checkpoint_bytes);
  return bytes;
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> texts(std::begin(manifests), std::end(manifests));
  for (std::string& text : texts) std::ranges::replace(text, '|', '\t');
  return texts;
}

void consume(std::string_view input) {
  const TensorIndex index = read_text(input);
  const Bytes bytes = checked_bytes(index);
  const Cluster cluster{.on_unknown_cache = OnUnknownCache::assume};
  const ModelCost model = price_model(index, cluster);
  BATON_ASSERT(model.checkpoint_bytes() == bytes);

  const Workload workload = workload_for(cluster, index);
  for (const LayerCost& layer : model.layers)
    BATON_ASSERT(layer.cache.bytes(workload) <= max_checkpoint_bytes);
  BATON_ASSERT(!kernels_to_measure(model, workload).empty());
}

}  // namespace baton::fuzz
