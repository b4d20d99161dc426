#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>
#include <unordered_map>

#include "base/file.hpp"
#include "base/text.hpp"
#include "planner/blocks.hpp"
#include "planner/hugging_face_names.hpp"
#include "planner/tensor_index.hpp"

namespace baton {
namespace {

constexpr Bytes max_manifest_bytes = 100 * megabyte;
constexpr std::size_t max_dims = 8;
constexpr std::int64_t max_elements = std::int64_t{1} << 48;
constexpr std::string_view version_comment = "# baton manifest ";
constexpr std::string_view version = "1";

std::string_view without_enclosing(std::string_view text, std::string_view pair) {
  text = trim(text);
  const bool enclosed = text.size() >= 2 && text.front() == pair[0] && text.back() == pair[1];
  return enclosed ? trim(text.substr(1, text.size() - 2)) : text;
}

// Spreadsheets quote cells and pad rows with tabs.
std::vector<std::string_view> cells_of(std::string_view line) {
  std::vector<std::string_view> cells = split(trim(line), '\t');
  for (std::string_view& cell : cells) cell = without_enclosing(cell, "\"\"");
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

// Whether a row above the first tensor is a title or the columns' names. A mistyped first tensor
// must not pass for one, so a heading has no tensor's name, and no digit where dims and types go.
bool is_heading(const std::vector<std::string_view>& cells) {
  const std::string_view word = cells[0].substr(0, cells[0].find_first_of(" ,;"));
  const bool names_tensor =
      word.starts_with("blk.") || word.ends_with(".weight") || word.ends_with(".bias");
  return !names_tensor && std::all_of(cells.begin() + 1, cells.end(), [](std::string_view cell) {
    return cell.find_first_of("0123456789") == cell.npos;
  });
}

std::vector<std::int64_t> parse_dims(std::string_view text) {
  std::vector<std::int64_t> dims;
  std::int64_t elements = 1;
  std::string_view list = without_enclosing(without_enclosing(text, "[]"), "()");
  if (list.empty() && !text.empty()) return {1};                       // a scalar
  if (text.ends_with(",)") && list.size() > 1) list.remove_suffix(1);  // Python's tuple of one
  for (const std::string_view field : split(list, ',')) {
    const auto dim = parse_number<std::int64_t>(trim(field));
    if (!dim || *dim < 1) {
      throw InputError("dims '{:.60}' are not positive whole numbers between commas", text);
    }
    if (*dim > max_elements / elements || dims.size() == max_dims) {
      throw InputError("dims '{:.60}' are beyond the limit of {} dims and 2^48 elements", text,
                       max_dims);
    }
    elements *= dims.emplace_back(*dim);
  }
  return dims;
}

// A type of safetensors that ggml lacks stands as the integer of its size.
TensorType parse_type(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> same_size[] = {
      {"f8_e4m3", "I8"}, {"f8_e5m2", "I8"}, {"f8_e8m0", "I8"}, {"u8", "I8"},
      {"bool", "I8"},    {"u16", "I16"},    {"u32", "I32"},    {"u64", "I64"}};
  for (const auto& [name, type] : same_size) {
    if (name == lower_case(text)) return TensorType::parse(type);
  }
  return TensorType::parse(text);
}

TensorInfo parse_row(const std::vector<std::string_view>& cells) {
  if (cells.size() != 3 || cells[0].empty()) {
    throw InputError("expected a name, dims and a type between tabs, but found {} cell{}: '{:.80}'",
                     cells.size(), cells.size() == 1 ? "" : "s",
                     fmt::format("{}", fmt::join(cells, " ")));
  }
  TensorInfo tensor{std::string(cells[0]), parse_dims(cells[1]), parse_type(cells[2])};
  if (tensor.elements() % tensor.type.block_elements() != 0) {
    throw InputError("'{}' has {} elements, which do not fill {}'s blocks of {}", tensor.name,
                     tensor.elements(), tensor.type.name(), tensor.type.block_elements());
  }
  return tensor;
}

void check_version(std::string_view comment) {
  if (!comment.starts_with(version_comment)) return;
  const std::string_view found = comment.substr(version_comment.size());
  if (parse_number<int>(found) && found != version) {
    throw InputError("this is version {} of the manifest format; baton reads {}", found, version);
  }
}

// A matrix that reads the hidden state has the model's width innermost.
bool is_outermost_first(const std::vector<TensorInfo>& tensors) {
  const std::int64_t width = model_width(tensors);
  int votes = 0;
  for (const TensorInfo& tensor : tensors) {
    if (!reads_hidden_state(tensor.name)) continue;
    if (tensor.dims.back() == width) ++votes;
    if (tensor.dims.front() == width) --votes;
  }
  return votes > 0;
}

class ManifestParser {
 public:
  void add_line(std::string_view line, std::size_t number) {
    const std::vector<std::string_view> cells = cells_of(line);
    if (cells.empty()) return;
    if (cells[0].starts_with('#')) return check_version(cells[0]);
    if (tensors_.empty() && is_heading(cells)) return;

    const TensorInfo& tensor = tensors_.emplace_back(parse_row(cells));
    if (const auto [first, added] = lines_.emplace(tensor.name, number); !added) {
      throw InputError("tensor '{}' is already on line {}", tensor.name, first->second);
    }
    total_bytes_ += tensor.bytes();
    if (tensors_.size() > max_tensors || total_bytes_ > max_checkpoint_bytes) {
      throw InputError("a manifest may list at most {} tensors and {}", max_tensors,
                       format_bytes(max_checkpoint_bytes));
    }
  }

  std::vector<TensorInfo> finish() && {
    const bool renamed = has_hugging_face_names(tensors_);
    if (renamed) tensors_ = as_in_gguf(tensors_);
    const bool reversed = !renamed && is_outermost_first(tensors_);
    for (TensorInfo& tensor : tensors_) {
      if (reversed) std::ranges::reverse(tensor.dims);
      while (tensor.dims.size() > 1 && tensor.dims.back() == 1) tensor.dims.pop_back();
    }
    return std::move(tensors_);
  }

 private:
  std::vector<TensorInfo> tensors_;
  std::unordered_map<std::string, std::size_t> lines_;
  Bytes total_bytes_ = 0;
};

}  // namespace

TensorIndex read_manifest(const std::filesystem::path& path) {
  const std::string content = read_file(path, max_manifest_bytes);
  std::string_view text = content;
  if (text.contains('\0')) {
    throw InputError("{} is neither a GGUF nor a manifest in UTF-8 text", path.string());
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);

  ManifestParser parser;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    try {
      parser.add_line(line, number);
    } catch (const InputError& error) {
      throw InputError("{}, line {}: {}", path.string(), number, error.what());
    }
  }
  TensorIndex index{.tensors = std::move(parser).finish()};
  if (index.tensors.empty()) {
    throw InputError("{} lists no tensors: each row is a name, dims and a type between tabs",
                     path.string());
  }
  return index;
}

void write_manifest(const TensorIndex& index, std::ostream& out) {
  out << version_comment << version << "\n# name, dims (innermost first), type\n";
  for (const TensorInfo& tensor : index.tensors) {
    out << fmt::format("{}\t{}\t{}\n", tensor.name, fmt::join(tensor.dims, ","),
                       tensor.type.name());
  }
}

}  // namespace baton
