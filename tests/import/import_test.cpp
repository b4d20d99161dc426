#include <cmath>

#include "runtime/import/import_checkpoint.hpp"
#include "runtime/text/tokenizer.hpp"
#include "tests/import/checkpoint.hpp"
#include "tests/import/tensor_values.hpp"
#include "tests/support/mentions.hpp"

namespace baton {
namespace {

using namespace testing;
using Tokens = std::vector<Token>;

struct Imported {
  explicit Imported(const Checkpoint& checkpoint, const char* type = nullptr) {
    ImportOptions options;
    if (type != nullptr) options.type = TensorType::parse(type);
    import_checkpoint(checkpoint.write(dir), dir / "out.gguf", options);
    index = read_gguf_index(dir / "out.gguf");
  }

  std::vector<float> values(std::string_view name) const { return tensor_values(index, name); }
  std::string type(std::string_view name) const { return tensor_named(index, name).type.name(); }
  double number(std::string_view key) const { return index.metadata.get<double>(key); }
  std::string text(std::string_view key) const { return index.metadata.get<std::string>(key); }
  std::string bytes() const { return read_file(dir / "out.gguf", gigabyte); }

  TempDir dir;
  TensorIndex index;
};

Checkpoint with(Checkpoint checkpoint, const Files& settings) {
  for (const auto& [key, value] : settings) checkpoint.config[key] = value;
  return checkpoint;
}

Checkpoint llama(const Files& settings = {}) { return with(Checkpoint::llama(), settings); }

Checkpoint llama_with_files(const Files& files) {
  Checkpoint checkpoint = llama();
  checkpoint.other_files = files;
  return checkpoint;
}

Checkpoint llama_with_tensor(const std::string& name, const Checkpoint::Tensor& tensor) {
  Checkpoint checkpoint = llama();
  checkpoint.tensors[name] = tensor;
  return checkpoint;
}

void check_refused(const Checkpoint& checkpoint, std::initializer_list<std::string_view> parts) {
  const TempDir dir;
  check_refuses([&] { import_checkpoint(checkpoint.write(dir), dir / "out.gguf"); }, parts);
  CHECK(!exists(dir / "out.gguf"));
}

TEST_CASE("llama's query and key rows are interleaved, and qwen's are not") {
  Checkpoint checkpoint = llama({{"model_type", R"("qwen2")"}, {"architectures", "null"}});
  const std::string attention = "model.layers.0.self_attn.";
  checkpoint.tensors[attention + "q_proj.bias"] = {{64}};
  checkpoint.tensors[attention + "k_proj.bias"] = {{32}};
  checkpoint.tensors[attention + "v_proj.bias"] = {{32}};
  const Imported qwen(checkpoint);
  checkpoint.tensors[attention + "o_proj.bias"] = {{64}};
  const Imported model(
      with(checkpoint, {{"model_type", R"("llama")"}, {"attention_bias", "true"}}));

  CHECK(qwen.text("general.architecture") == "qwen2");
  for (const auto& [row, from] : {std::pair{0, 0}, {1, 16}, {2, 1}, {33, 48}, {62, 47}}) {
    CHECK(model.values("blk.0.attn_q.weight")[row * 64 + 5] == (from * 64 + 5) % 251);
    CHECK(model.values("blk.0.attn_q.bias")[row] == from);
    CHECK(qwen.values("blk.0.attn_q.bias")[row] == row);
  }
  CHECK(model.values("blk.0.attn_k.weight")[64] == 16 * 64 % 251);
  CHECK(model.values("blk.0.attn_v.weight")[64] == 64);
  CHECK(model.values("blk.0.ffn_gate.weight")[0] == 1);
  CHECK(model.values("blk.0.ffn_up.weight")[0] == 2);
}

TEST_CASE("GPT-2's matrices are transposed, also when they are read in several pieces") {
  constexpr int inner = 33'000;
  Checkpoint checkpoint = with(Checkpoint::gpt2(), {{"n_inner", std::to_string(inner)}});
  checkpoint.tensors["h.0.mlp.c_fc.weight"] = {{64, inner}};
  checkpoint.tensors["h.0.mlp.c_fc.bias"] = {{inner}};
  checkpoint.tensors["h.0.mlp.c_proj.weight"] = {{inner, 64}};
  const auto up = Imported(checkpoint).values("blk.0.ffn_up.weight");
  for (const int row : {0, 1, inner - 1}) CHECK(up[row * 64 + 7] == (7 * inner + row) % 251);
}

TEST_CASE("shards and source types do not change the result") {
  const std::string expected = Imported(llama(), "f16").bytes();
  for (const auto* dtype : {"F16", "BF16"}) {
    Checkpoint checkpoint = llama();
    checkpoint.dtype = dtype;
    checkpoint.sharded = true;
    CHECK((Imported(checkpoint).bytes() == expected));
  }
}

TEST_CASE("norms stay F32, and rows that do not divide into blocks take a type that fits") {
  CHECK(Imported(llama()).type("token_embd.weight") == "F32");
  CHECK(Imported(llama(), "q4_0").type("token_embd.weight") == "Q4_0");
  const Imported model(llama(), "q4_k");
  CHECK(model.type("output_norm.weight") == "F32");
  CHECK(model.type("blk.0.attn_q.weight") == "Q5_0");
  CHECK(model.type("blk.0.ffn_down.weight") == "F16");
  check_refuses([] { Imported(llama(), "i8"); }, {"I8", "q8_0"});
}

TEST_CASE("a tied head is stored again only if it differs") {
  const std::string tied = Imported(llama()).bytes();
  Checkpoint checkpoint = llama_with_tensor("lm_head.weight", {{300, 64}});
  CHECK((Imported(checkpoint).bytes() == tied));
  checkpoint.tensors.erase("model.embed_tokens.weight");
  CHECK((Imported(checkpoint).bytes() == tied));
  CHECK(Imported(llama_with_tensor("lm_head.weight", {{300, 64}, 3})).values("output.weight")[0] ==
        3);
  check_refused(llama({{"tie_word_embeddings", "false"}}), {"lm_head.weight"});
}

TEST_CASE("RoPE's scaling is read from either style of configuration") {
  const std::string scaling = R"({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
      "high_freq_factor": 4, "original_max_position_embeddings": 8192)";
  const Imported older(llama({{"rope_theta", "500000"}, {"rope_scaling", scaling + "}"}}));
  const Imported newer(llama({{"rope_parameters", scaling + R"(, "rope_theta": 5e5})"}}));
  CHECK((older.bytes() == newer.bytes()));
  CHECK(newer.number("llama.rope.freq_base") == 5e5);
  const auto divisors = newer.values("rope_freqs.weight");
  REQUIRE(divisors.size() == 16);
  CHECK(divisors[7] == 1);
  CHECK(divisors[8] == doctest::Approx(2.6945).epsilon(1e-4));
  CHECK(divisors[9] == 8);

  const Imported yarn(llama({{"rope_scaling", R"({"type": "yarn", "factor": 4})"}}));
  CHECK(yarn.text("llama.rope.scaling.type") == "yarn");
  CHECK(yarn.number("llama.rope.scaling.factor") == 4);
  CHECK(yarn.index.metadata.get<std::int64_t>("llama.context_length") == 4 * 8192);
}

TEST_CASE("a setting that would change the result is refused by name") {
  check_refused(llama({{"architectures", R"(["BertModel"])"}}), {"BertModel", "Qwen3ForCausalLM"});
  check_refused(llama({{"hidden_act", R"("gelu")"}}), {"config.json", "hidden_act", "gelu"});
  check_refused(llama({{"quantization_config", "{}"}}), {"quantization_config"});
  check_refused(llama({{"rope_scaling", R"({"type": "dynamic"})"}}), {"dynamic"});
  check_refused(llama({{"rope_scaling", R"({"type": "yarn", "beta_fast": 8})"}}), {"beta_fast"});
  check_refused(llama({{"partial_rotary_factor", "0.5"}}), {"partial_rotary_factor"});
  check_refused(with(Checkpoint::gpt2(), {{"scale_attn_weights", "false"}}), {"scale_attn"});

  const Checkpoint mistral = llama({{"architectures", R"(["MistralForCausalLM"])"}});
  check_refused(with(mistral, {{"sliding_window", "4096"}}), {"sliding_window", "4096", "8192"});
  CHECK(Imported(with(mistral, {{"sliding_window", "null"}})).text("general.architecture") ==
        "llama");
}

TEST_CASE("a damaged checkpoint is refused, naming the cause") {
  check_refused(llama({{"hidden_size", R"("64")"}}), {"hidden_size", "integer"});
  check_refused(llama({{"num_attention_heads", "0"}}), {"num_attention_heads"});
  check_refused(llama({{"num_hidden_layers", "2"}}), {"layers.1."});
  check_refused(llama({{"vocab_size", "301"}}), {"embed_tokens", "[300, 64]", "[301, 64]"});
  check_refused(llama_with_tensor("model.extra", {{1}}), {"model.extra"});
  check_refused(llama_with_tensor("model.norm.weight", {{64}, NAN}), {"model.norm", "nan"});
  check_refused(llama_with_files({{"config.json", "{"}}), {"config.json", "JSON"});
  check_refused(llama_with_files({{"config.json", std::string(100'000, '[')}}), {"JSON"});
  check_refused(llama_with_files({{"model.safetensors", "version https://git"}}), {"LFS"});
  const std::string weights = llama().files()["model.safetensors"];
  for (const std::size_t size : {std::size_t{3}, std::size_t{50}, weights.size() - 1}) {
    check_refused(llama_with_files({{"model.safetensors", weights.substr(0, size)}}),
                  {"truncated"});
  }

  Checkpoint checkpoint = llama_with_files(
      {{"model.safetensors.index.json", R"({"weight_map": {"w": "../x.safetensors"}})"}});
  checkpoint.dtype = "I32";
  check_refused(checkpoint, {"I32"});
  checkpoint.sharded = true;
  check_refused(checkpoint, {"../x.safetensors", "same folder"});
}

TEST_CASE("a value beyond F16 asks for bf16") {
  Checkpoint checkpoint = llama_with_tensor("model.embed_tokens.weight", {{300, 64}, 131072});
  checkpoint.dtype = "BF16";
  check_refused(checkpoint, {"embed_tokens", "bf16"});
  CHECK(Imported(checkpoint, "bf16").values("token_embd.weight")[0] == 131072);
}

TEST_CASE("the output may not replace the weights") {
  const TempDir dir;
  const auto folder = llama().write(dir);
  check_refuses([&] { import_checkpoint(folder, folder / "model.safetensors"); }, {"own files"});
}

// `stages` holds the members around the model.
std::string byte_level_json(const std::string& stages) {
  return R"({"model": {"type": "BPE", "merges": [["a", "b"], "1 2"],
               "vocab": {"a": 0, "b": 1, "ab": 2, "1": 3, "2": 4, "12": 5}},
             "added_tokens": [{"id": 6, "content": "<go>", "special": true},
                              {"id": 7, "content": "<stop>", "special": true},
                              {"id": 8, "content": "<think>", "special": false}],)" +
         stages + "}";
}

TEST_CASE("a byte-level tokenizer is carried over with its template and endings") {
  const Imported model(llama_with_files({
      {"tokenizer.json", byte_level_json(R"(
          "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
              {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel"}]},
          "post_processor": {"type": "TemplateProcessing",
              "single": [{"SpecialToken": {"id": "<go>"}}, {"Sequence": {"id": "A"}}],
              "special_tokens": {"<go>": {"ids": [6]}}})")},
      {"tokenizer_config.json", R"({"eos_token": {"content": "<stop>"}, "chat_template": "hi"})"},
      {"generation_config.json", R"({"eos_token_id": [20, 21, 22]})"},
  }));
  CHECK(model.text("tokenizer.ggml.pre") == "smollm");
  CHECK(model.text("tokenizer.chat_template") == "hi");
  const Tokenizer tokenizer(model.index.metadata);
  CHECK(tokenizer.size() == 300);
  CHECK(tokenizer.encode("ab12<think><stop>") == Tokens{6, 2, 3, 4, 8, 7});
  CHECK(tokenizer.bytes_of(8) + tokenizer.bytes_of(7) + tokenizer.bytes_of(299) == "<think>");
  for (const Token token : {7, 20, 21, 22}) CHECK(tokenizer.ends_generation(token));
}

TEST_CASE("a SentencePiece-style tokenizer keeps the order of its merges") {
  const Imported model(llama_with_files({
      {"tokenizer.json", R"({
          "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "split": false},
          "model": {"type": "BPE", "byte_fallback": true, "unk_token": "<unk>",
              "vocab": {"<unk>": 0, "<s>": 1, "<0x21>": 2, "▁": 3, "a": 4, "b": 5, "▁a": 6, "ab": 7},
              "merges": ["a b", "▁ a"]}})"},
      {"tokenizer_config.json", R"({"bos_token": "<s>", "add_bos_token": true})"},
      {"chat_template.jinja", "from a file"},
  }));
  const Tokenizer tokenizer(model.index.metadata);
  CHECK(tokenizer.encode("ab a!?") == Tokens{1, 3, 7, 6, 2, 0});
  CHECK(tokenizer.bytes_of(2) == "!");
  CHECK(model.text("tokenizer.chat_template") == "from a file");
}

TEST_CASE("a missing tokenizer is allowed, and one that a GGUF cannot express is not") {
  CHECK(Imported(llama()).text("tokenizer.ggml.model") == "none");
  const auto with_stages = [](const std::string& stages) {
    return llama_with_files({{"tokenizer.json", byte_level_json(stages)}});
  };
  check_refused(with_stages(R"("normalizer": {"type": "Lowercase"})"), {"Lowercase"});
  check_refused(with_stages(R"("pre_tokenizer": {"type": "Sequence", "pretokenizers": [
                    {"type": "Split", "pattern": {"Regex": "novel+"}}, {"type": "ByteLevel"}]})"),
                {"pre_tokenizer", "novel+"});
  check_refused(llama_with_files({{"tokenizer.model", ""}}), {"tokenizer.json"});
}

}  // namespace
}  // namespace baton
