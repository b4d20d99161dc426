#pragma once

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "probe/backend.hpp"
#include "runtime/model/tensor_source.hpp"

namespace baton {

enum class WeightUse {
  matrix,  // only ever multiplied, so the device may repack it
  table,   // kept as the file has it
  vector,  // applied element by element, as F32
};

// The weights of one stage. Building the stage's graph once declares them, by asking for each;
// load() then reads just those.
class Weights {
 public:
  // With a `rung`, matrices are converted to it as they load, on `threads` threads.
  Weights(const TensorSource& source, std::optional<TensorType> rung, int threads)
      : source_(source), rung_(rung), threads_(threads) {}

  const TensorInfo* find(std::string_view name) const { return source_.find(name); }

  // Throws InputError if the tensor is missing, has another shape or a type ggml cannot compute on.
  ggml_tensor* get(const std::string& name, std::int64_t columns, std::int64_t rows, WeightUse use,
                   const Backend& backend);

  // Accounts for a tensor that has no bearing on the result.
  void dismiss(const std::string& name) {
    if (!loaded_) seen_.insert(name);
  }

  // Throws InputError naming a tensor that nothing asked for. For a graph of the whole model.
  void check_all_seen() const;

  // Throws Error if memory is short, a read fails or `stop` is requested.
  void load(const std::stop_token& stop);

  Bytes bytes() const;

 private:
  struct Pool {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
    bool in_ram = false;
  };
  struct Entry {
    const TensorInfo* info;
    ggml_tensor* tensor;
    bool repacked;
  };

  void read_rows(const Entry& entry, std::int64_t first, std::span<std::byte> into) const;
  void fill(const Entry& entry, std::vector<std::byte>& staging) const;

  const TensorSource& source_;
  std::optional<TensorType> rung_;
  int threads_;
  std::map<ggml_backend_buffer_type_t, Pool> pools_;
  std::map<std::pair<std::string, const Backend*>, Entry> entries_;
  std::set<std::string> seen_;
  bool loaded_ = false;
};

}  // namespace baton
