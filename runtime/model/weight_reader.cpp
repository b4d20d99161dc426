#include "runtime/model/weight_reader.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "runtime/kernels/packed_matrix.hpp"

namespace baton {
namespace {

constexpr Bytes chunk_bytes = 16 * megabyte;

ggml_type stored_type(const Weight& weight) { return static_cast<ggml_type>(weight.info->type.id); }

Bytes stored_row_bytes(const Weight& weight) {
  return ggml_row_size(stored_type(weight), weight.info->dim(0));
}

// Calls `work` with each number below `count` at once; 0 is the calling thread's.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < count; ++i) others.push_back(std::async(std::launch::async, work, i));
  work(0);
  for (auto& other : others) other.get();
}

// Whole rows of the weight, in the type that it has in memory.
void read_rows(const TensorSource& source, const Weight& weight, std::int64_t first,
               std::span<std::byte> into, int threads) {
  const TensorInfo& info = *weight.info;
  const ggml_type stored = stored_type(weight);
  const Bytes stored_row = stored_row_bytes(weight);
  if (weight.tensor->type == stored) return source.read(info, first * stored_row, into);

  const std::int64_t width = info.dim(0);
  const Bytes kept_row = weight.tensor->nb[1];
  const std::size_t rows = into.size() / kept_row;
  const std::size_t parts = std::min<std::size_t>(threads, rows);
  in_parallel(parts, [&](std::size_t part) {
    std::vector<std::byte> bytes(stored_row);
    std::vector<float> values(width);
    for (std::size_t row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
      const bool is_float = stored == GGML_TYPE_F32;
      source.read(info, (first + row) * stored_row,
                  is_float ? std::as_writable_bytes(std::span(values)) : bytes);
      if (!is_float) ggml_get_type_traits(stored)->to_float(bytes.data(), values.data(), width);
      ggml_quantize_chunk(weight.tensor->type, values.data(), &into[row * kept_row], 0, 1, width,
                          nullptr);
    }
  });
}

// Each thread reads a piece into its place, and packs it there while it is still in cache.
// `on_read` is told of the piece's bytes in the file, and whether this is the calling thread.
void fill_packed(const TensorSource& source, const Weight& weight, int threads,
                 const std::function<void(Bytes, bool)>& on_read) {
  constexpr Bytes piece_bytes = 256'000;
  const ggml_tensor& tensor = *weight.tensor;
  const auto piece_rows =
      static_cast<std::int64_t>(panel_rows * (1 + piece_bytes / tensor.nb[1] / panel_rows));
  const std::int64_t per_matrix = (tensor.ne[1] + piece_rows - 1) / piece_rows;
  const std::int64_t pieces = per_matrix * tensor.ne[2];
  const std::int64_t parts = std::min<std::int64_t>(threads, pieces);
  in_parallel(parts, [&](std::int64_t part) {
    for (std::int64_t piece = pieces * part / parts; piece < pieces * (part + 1) / parts; ++piece) {
      const std::int64_t in_matrix = piece % per_matrix * piece_rows;
      const std::int64_t first = piece / per_matrix * tensor.ne[1] + in_matrix;
      const std::int64_t count = std::min(piece_rows, tensor.ne[1] - in_matrix);
      const std::span rows(static_cast<std::byte*>(tensor.data) + first * tensor.nb[1],
                           count * tensor.nb[1]);
      read_rows(source, weight, first, rows, 1);
      pack_rows(*packed_for(tensor), tensor.ne[0], rows);
      on_read(count * stored_row_bytes(weight), part == 0);
    }
  });
}

void make_room(std::vector<std::byte>& staging, std::size_t size) {
  if (size <= staging.size() && size > staging.size() / 2) return;
  staging = std::vector<std::byte>();  // so that the old and the new are never both held
  staging.resize(size);
}

// Plain host memory is read into directly, a device's a chunk at a time through `staging`, and a
// repacked weight through a whole copy. `on_read` is told of each chunk's bytes in the file.
void fill(const TensorSource& source, const Weight& weight, int threads,
          std::vector<std::byte>& staging, const std::function<void(Bytes)>& on_read) {
  ggml_tensor* tensor = weight.tensor;
  const bool direct = !weight.repacked && ggml_backend_buffer_is_host(tensor->buffer);
  const bool uploaded = !weight.repacked && !direct;
  const auto row_bytes = static_cast<std::int64_t>(tensor->nb[1]);
  const std::int64_t rows = ggml_nrows(tensor);
  const auto chunk = std::min<std::int64_t>(rows, 1 + chunk_bytes / row_bytes);
  make_room(staging, direct ? 0 : (uploaded ? chunk : rows) * row_bytes);

  std::byte* base = direct ? static_cast<std::byte*>(tensor->data) : staging.data();
  for (std::int64_t first = 0; first < rows; first += chunk) {
    const std::int64_t count = std::min(chunk, rows - first);
    const std::span into(uploaded ? base : base + first * row_bytes, count * row_bytes);
    read_rows(source, weight, first, into, threads);
    if (uploaded) ggml_backend_tensor_set(tensor, into.data(), first * row_bytes, into.size());
    on_read(count * stored_row_bytes(weight));
  }
  if (weight.repacked) ggml_backend_tensor_set(tensor, base, 0, ggml_nbytes(tensor));
}

// How many of the first weights to fill at once: as many repacked ones as leave room for their
// copies in the memory still `untouched`. One that is converted has all the threads to itself.
std::size_t wave_size(std::span<const Weight> weights, Bytes untouched, int threads) {
  std::size_t count = 0;
  Bytes touched = 0;
  for (const Weight& weight : weights.first(std::min<std::size_t>(threads, weights.size()))) {
    touched += 2 * ggml_nbytes(weight.tensor);
    if (!weight.repacked || weight.tensor->type != stored_type(weight) || touched > untouched)
      break;
    ++count;
  }
  return std::max<std::size_t>(count, 1);
}

}  // namespace

void read_weights(const TensorSource& source, std::vector<Weight> weights, int threads,
                  const std::stop_token& stop, const Progress& progress) {
  // A repacked weight passes through a copy of itself. Taking the largest first puts that copy in
  // memory the others have yet to touch, so loading peaks no higher than running.
  std::ranges::sort(weights, {}, [](const Weight& weight) {
    const auto staged = static_cast<std::int64_t>(weight.repacked ? ggml_nbytes(weight.tensor) : 0);
    return std::tuple(-staged, weight.info->file, weight.info->offset);
  });
  Bytes total = 0;
  Bytes untouched = 0;
  TensorDemand demand{.stop = stop, .progress = progress};
  for (const Weight& weight : weights) {
    demand.tensors.push_back(weight.info);
    total += weight.info->bytes();
    untouched += ggml_nbytes(weight.tensor);
  }
  source.require(demand);
  std::atomic<Bytes> done = 0;
  const auto report = [&] {
    if (stop.stop_requested()) throw Error("loading was cancelled");
    if (progress) progress("loading weights", done, total);
  };

  report();
  threads = std::max(threads, 1);
  std::vector<std::vector<std::byte>> staging;
  for (std::span<const Weight> rest = weights; !rest.empty();) {
    const auto wave = rest.first(wave_size(rest, untouched, threads));
    staging.resize(wave.size());
    in_parallel(wave.size(), [&](std::size_t i) {
      const auto on_read = [&](Bytes read, bool is_caller = true) {
        done += read;
        if (i == 0 && is_caller) report();
      };
      if (packed_for(*wave[i].tensor) == nullptr)
        return fill(source, wave[i], threads, staging[i], on_read);
      staging[i] = std::vector<std::byte>();
      fill_packed(source, wave[i], threads, on_read);
    });
    report();
    for (const Weight& weight : wave) untouched -= ggml_nbytes(weight.tensor);
    rest = rest.subspan(wave.size());
  }
}

}  // namespace baton
