#include <ggml-cpp.h>

#include <array>

#include "base/file.hpp"
#include "base/temp_dir.hpp"
#include "planner/ggml_log.hpp"
#include "planner/tensor_index.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

// A GGUF whose tensors are 8 x 2 floats of one value each.
struct TestGguf {
  gguf_context_ptr header{gguf_init_empty()};
  ggml_context_ptr memory{ggml_init({.mem_size = 1 << 16})};

  void add(const char* name, float value) const {
    ggml_tensor* tensor = ggml_new_tensor_2d(memory.get(), GGML_TYPE_F32, 8, 2);
    std::fill_n(static_cast<float*>(tensor->data), 16, value);
    gguf_add_tensor(header.get(), ggml_set_name(tensor, name));
  }

  fs::path write(const fs::path& path) const {
    REQUIRE(gguf_write_to_file(header.get(), path.c_str(), false));
    return path;
  }
};

fs::path write_shard(const TempDir& dir, int number, const char* tensor) {
  const TestGguf gguf;
  gguf_set_val_u16(gguf.header.get(), "split.no", number);
  gguf_set_val_u16(gguf.header.get(), "split.count", 2);
  gguf_set_val_i32(gguf.header.get(), "split.tensors.count", 2);
  if (number == 0) gguf_set_val_str(gguf.header.get(), "general.name", "split");
  gguf.add(tensor, 10.0F + number);
  return gguf.write(dir / fmt::format("m-0000{}-of-00002.gguf", number + 1));
}

float first_value(const TensorIndex& index, const TensorInfo& tensor) {
  float value = 0;
  InputFile(index.files[tensor.file])
      .read(tensor.offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

TEST_CASE("a GGUF with no tensors gives its metadata in the wide types") {
  const TempDir dir;
  const TestGguf gguf;
  std::array tokens{"a", "b"};
  const std::array<std::int8_t, 2> flags{1, 0};
  gguf_set_val_i16(gguf.header.get(), "integer", -3);
  gguf_set_val_f32(gguf.header.get(), "real", 0.5F);
  gguf_set_val_bool(gguf.header.get(), "flag", true);
  gguf_set_arr_str(gguf.header.get(), "tokens", tokens.data(), 2);
  gguf_set_arr_data(gguf.header.get(), "flags", GGUF_TYPE_BOOL, flags.data(), 2);

  const TensorIndex index = read_index(gguf.write(dir / "no-extension"));
  CHECK(index.tensors.empty());
  CHECK(index.metadata.get<std::int64_t>("integer") == -3);
  CHECK(index.metadata.get<double>("real") == 0.5);
  CHECK(index.metadata.get<bool>("flag"));
  CHECK(index.metadata.get<std::vector<std::string>>("tokens").at(1) == "b");
  CHECK(index.metadata.get<std::vector<std::int64_t>>("flags") == std::vector<std::int64_t>{1, 0});
}

TEST_CASE("any shard finds the whole checkpoint, with offsets that lead to the weights") {
  const TempDir dir;
  write_shard(dir, 0, "a");
  const TensorIndex index = read_gguf_index(write_shard(dir, 1, "b"));
  REQUIRE(index.tensors.size() == 2);
  CHECK(index.metadata.get<std::string>("general.name") == "split");
  CHECK(index.tensors[1].dims == std::vector<std::int64_t>{8, 2});
  CHECK(first_value(index, index.tensors[0]) == 10);
  CHECK(first_value(index, index.tensors[1]) == 11);
}

TEST_CASE("a missing, repeated or renamed shard is named") {
  const TempDir dir;
  const fs::path first = write_shard(dir, 0, "a");
  check_refuses([&] { read_gguf_index(first); }, {"m-00002-of-00002.gguf"});
  write_shard(dir, 1, "a");
  check_refuses([&] { read_gguf_index(first); }, {"repeats tensor 'a'"});
  fs::rename(first, dir / "renamed.gguf");
  check_refuses([&] { read_gguf_index(dir / "renamed.gguf"); }, {"part 1 of 2", "must end in"});
}

TEST_CASE("a GGUF cut at any byte is refused as truncated") {
  const TempDir dir;
  const TestGguf gguf;
  gguf_set_val_str(gguf.header.get(), "general.name", "cut");
  gguf.add("a", 1);
  const fs::path path = gguf.write(dir / "cut.gguf");
  for (Bytes size = fs::file_size(path); size-- > 0;) {
    fs::resize_file(path, size);
    check_refuses([&] { read_index(path); }, {"cut.gguf", "truncated"});
  }
}

TEST_CASE("an alignment that is a list is refused") {
  const TempDir dir;
  const TestGguf gguf;
  const char* words[] = {"one", "two"};
  const std::uint32_t numbers[] = {32, 64};
  gguf_set_arr_str(gguf.header.get(), "words", words, 2);
  gguf_set_val_f64(gguf.header.get(), "real", 1);
  gguf_set_arr_data(gguf.header.get(), "general.alignmenT", GGUF_TYPE_UINT32, numbers, 2);
  std::string bytes = read_file(gguf.write(dir / "good.gguf"), megabyte);
  CHECK(read_index(dir / "good.gguf").metadata.values.size() == 3);
  bytes[bytes.find("menT") + 3] = 't';
  check_refuses([&] { read_index(dir.write("bad.gguf", bytes)); }, {"general.alignment", "list"});
}

TEST_CASE("ggml's complaint goes into the error, once") {
  const TempDir dir;
  check_refuses([&] { read_index(dir.write("page.gguf", "<html>")); }, {": invalid magic", "<htm"});
  CHECK(take_ggml_error().empty());
}

}  // namespace
}  // namespace baton::testing
