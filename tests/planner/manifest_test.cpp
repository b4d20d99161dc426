#include <algorithm>
#include <sstream>

#include "base/temp_dir.hpp"
#include "planner/glm_flash_index.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

TensorIndex read_text(std::string_view text) { return read_index(TempDir().write("m.tsv", text)); }

std::string written(const TensorIndex& index) {
  std::ostringstream out;
  write_manifest(index, out);
  return out.str();
}

TEST_CASE("a tensor's bytes follow its type's blocks") {
  const TensorIndex index = read_text("a\t256,3\tQ4_K\nb\t32\tq8_0\nc\t5,1\tBF16");
  CHECK(index.tensors[0].bytes() == 3 * 144);
  CHECK(index.tensors[1].bytes() == 34);
  CHECK(index.tensors[2].bytes() == 10);
  CHECK(index.tensors[2].dims.size() == 1);
}

TEST_CASE("a manifest reads back as written, whichever way round its dims are") {
  TensorIndex index = glm_flash_shaped_index();
  const std::string text = written(index);
  CHECK(written(read_text(text)) == text);
  for (TensorInfo& tensor : index.tensors) std::ranges::reverse(tensor.dims);
  CHECK(written(read_text(written(index))) == text);
}

TEST_CASE("a manifest as people save it reads like a clean one") {
  const std::string clean = written(read_text("a.weight\t256,4\tQ4_K\nb\t8\tF32\n"));
  for (const char* text : {
           "\xEF\xBB\xBF"
           "a.weight\t256,4\tQ4_K\r\nb\t8\tF32\r\n",
           "a.weight\t256,4\tQ4_K\rb\t8\tF32",
           "My model, v2\t\t\n\t\t\nname\tdims\ttype\na.weight\t256,4\tQ4_K\t\t\n\n# "
           "note\nb\t8\tF32\n",
           "\"a.weight\"\t\"256,4\"\t\"q4_k\"\n b \t 8 \t f32 \n",
           "a.weight\t[256, 4]\tQ4_K\nb\t8\tF32\n",
       }) {
    CAPTURE(text);
    CHECK(written(read_text(text)) == clean);
  }
}

TEST_CASE("a bad row is an error with its line, never skipped") {
  const auto refuses = [](const std::string& row, std::string_view cause) {
    check_refuses([&] { read_text("# title\r\na\t8\tF32\r\n" + row); }, {"m.tsv, line 3", cause});
  };
  refuses("b\t8", "2 cells");
  refuses("b 8 F32", "between tabs");
  refuses("b\t8x\tF32", "'8x'");
  refuses("b\t0\tF32", "positive");
  refuses("b\t8\tQ9_Z", "'Q9_Z'");
  refuses("b\t8\tQ4_K", "blocks of 256");
  refuses("a\t8\tF32", "already on line 2");
  refuses("b\t4294967296,4294967296\tF32", "limit");
  refuses("b\t281474976710656\tF32", "at most");
  refuses("# baton manifest 2", "version 2");
  check_refuses([] { read_text("token_embd.weight\tmany\tF32\na\t8\tF32"); }, {"line 1", "many"});
  check_refuses([] { read_text("blk.0.ssm_a\na\t8\tF32"); }, {"line 1", "1 cell"});
  check_refuses([] { read_text("first\tmany\tF32\na\t8\tF32"); }, {"line 1", "many"});
  check_refuses([] { read_text("# nothing\n"); }, {"no tensors"});
  check_refuses([] { read_text({"a\0b", 3}); }, {"UTF-8"});
}

}  // namespace
}  // namespace baton::testing
