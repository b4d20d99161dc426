#include "runtime/import/tensor_transfer.hpp"

#include <algorithm>

namespace baton {
namespace {

using enum Module::Layout;

constexpr std::int64_t chunk_elements = 1 << 21;

void read_columns(const StoredTensor& source, std::int64_t first, std::span<float> rows) {
  const std::int64_t width = source.shape[0];
  std::vector<float> line(rows.size() / width);
  for (std::int64_t column = 0; column < width; ++column) {
    source.read(column * source.shape[1] + first, line);
    for (std::size_t row = 0; row < line.size(); ++row) rows[row * width + column] = line[row];
  }
}

// Rows 0, 1, 2, 3 of each head come from rows 0, h/2, 1, h/2 + 1.
void interleave_halves(std::span<float> rows, std::int64_t width, std::int64_t head_size) {
  std::vector<float> head(head_size * width);
  for (; !rows.empty(); rows = rows.subspan(head.size())) {
    std::ranges::copy(rows.first(head.size()), head.begin());
    for (std::int64_t row = 0; row < head_size; ++row) {
      const std::int64_t from = row / 2 + row % 2 * (head_size / 2);
      std::copy_n(&head[from * width], width, &rows[row * width]);
    }
  }
}

bool same_values(const TensorTransfer& a, const TensorTransfer& b) {
  bool same = true;
  std::int64_t done = 0;
  std::vector<float> others;
  a.read_rows([&](std::span<const float> values) {
    if (!same) return;
    others.resize(values.size());
    b.source.read(done, others);
    same = std::ranges::equal(values, others);
    done += std::ssize(values);
  });
  return same;
}

class Matcher {
 public:
  Matcher(const ModelMap& map, StoredTensors stored) : map_(map), stored_(std::move(stored)) {}

  std::vector<TensorTransfer> run() && {
    const std::vector shape{
        map_.vocabulary, map_.metadata.get<std::int64_t>(map_.architecture + ".embedding_length")};
    const bool has_head = stored_.contains("lm_head.weight");
    // Of two tied tensors, a checkpoint may keep either, or both.
    const bool head_only =
        map_.tied && has_head && find(map_.embedding + ".weight") == stored_.end();
    add({head_only ? "lm_head" : map_.embedding, "token_embd", shape});
    for (std::int64_t layer = 0; layer < map_.layer_count; ++layer) {
      for (Module module : map_.layer_modules) {
        module.source = fmt::format("{}.{}.{}", map_.layers, layer, module.source);
        module.target = fmt::format("blk.{}.{}", layer, module.target);
        add(module);
      }
    }
    for (const Module& module : map_.outer_modules) add(module);
    if (!map_.tied || (has_head && !head_only)) {
      add({"lm_head", "output", shape});
      if (map_.tied && same_values(transfers_.front(), transfers_.back())) transfers_.pop_back();
    }
    refuse_leftovers();
    return std::move(transfers_);
  }

 private:
  StoredTensors::iterator find(const std::string& name) {
    const auto found = stored_.find(map_.root + name);
    return found != stored_.end() ? found : stored_.find(name);
  }

  void add(const Module& module) {
    add_tensor(module, ".weight", module.shape, module.layout);
    if (module.bias) {
      add_tensor(module, ".bias", {module.shape[0]},
                 module.layout == transposed ? plain : module.layout);
    }
  }

  void add_tensor(const Module& module, const char* part, const std::vector<std::int64_t>& shape,
                  Module::Layout layout) {
    const auto found = find(module.source + part);
    if (found == stored_.end()) {
      throw InputError("the checkpoint has no tensor {}{}", module.source, part);
    }
    found->second.expect(layout == transposed ? std::vector{shape[1], shape[0]} : shape);
    transfers_.push_back({found->second, module.target + part, shape, layout, map_.head_size});
    stored_.erase(found);
  }

  void refuse_leftovers() const {
    for (const auto& entry : stored_) {
      const auto ends_name = [&](const std::string& end) { return entry.first.ends_with(end); };
      if (std::ranges::none_of(map_.unused, ends_name)) {
        throw InputError("{}: tensor {} has no place in the {} model that config.json describes",
                         entry.second.file->path().string(), entry.first, map_.architecture);
      }
    }
  }

  const ModelMap& map_;
  StoredTensors stored_;  // those not yet matched
  std::vector<TensorTransfer> transfers_;
};

}  // namespace

void TensorTransfer::read_rows(const std::function<void(std::span<const float>)>& take) const {
  // A vector is permuted as a column, and handed over whole.
  const bool is_vector = shape.size() == 1;
  const std::int64_t width = is_vector ? 1 : shape[1];
  const std::int64_t group = layout == rotary_pairs ? head_size : 1;
  const std::int64_t step =
      is_vector ? shape[0] : std::max<std::int64_t>(1, chunk_elements / width / group) * group;
  std::vector<float> rows;
  for (std::int64_t first = 0; first < shape[0]; first += step) {
    rows.resize(std::min(step, shape[0] - first) * width);
    if (layout == transposed) {
      read_columns(source, first, rows);
    } else {
      source.read(first * width, rows);
    }
    if (layout == rotary_pairs) interleave_halves(rows, width, head_size);
    take(rows);
  }
}

std::vector<TensorTransfer> match_tensors(const ModelMap& map, StoredTensors stored) {
  return Matcher(map, std::move(stored)).run();
}

}  // namespace baton
