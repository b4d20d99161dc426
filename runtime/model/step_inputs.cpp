#include "runtime/model/step_inputs.hpp"

#include <ggml-backend.h>

#include <algorithm>
#include <limits>

namespace baton {
namespace {

// ggml packs tensors at 32 bytes, so one small input could put every activation after it across
// cache lines, which slows F16 products by a quarter. Each takes whole lines instead.
ggml_tensor* input(ggml_context& context, ggml_type type, std::int64_t columns,
                   std::int64_t rows = 1) {
  const auto per_line = static_cast<std::int64_t>(64 / ggml_type_size(type));
  ggml_tensor* room =
      ggml_new_tensor_1d(&context, type, (columns * rows / per_line + 1) * per_line);
  ggml_set_input(room);
  return ggml_view_2d(&context, room, columns, rows, ggml_row_size(type, columns), 0);
}

template <typename Values>
void set(ggml_tensor* tensor, const Values& values) {
  if (tensor->buffer == nullptr) return;
  const auto bytes = std::as_bytes(std::span(values));
  BATON_ASSERT(bytes.size() == ggml_nbytes(tensor));
  ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

// Inputs are in host memory, so the mask is written where it lies.
void fill_mask(ggml_tensor* mask, const Run& run) {
  if (mask->buffer == nullptr) return;
  BATON_ASSERT(ggml_backend_buffer_is_host(mask->buffer));
  const ggml_fp16_t hidden = ggml_fp32_to_fp16(-std::numeric_limits<float>::infinity());
  auto* row = static_cast<ggml_fp16_t*>(mask->data);
  for (int i = 0; i < run.count; ++i, row += mask->ne[0]) {
    std::fill(std::fill_n(row, run.position + i + 1, ggml_fp16_t{0}), row + mask->ne[0], hidden);
  }
}

}  // namespace

StepShape::StepShape(const Batch& batch, int context, int visible_step)
    : tokens(static_cast<int>(batch.tokens.size())), outputs(batch.outputs()) {
  for (const Run& run : batch.runs) {
    const int steps = (run.position + run.count + visible_step - 1) / visible_step;
    sequences.push_back({run.slot, run.count, std::min(steps * visible_step, context)});
  }
}

StepInputs::StepInputs(ggml_context& context, const StepShape& shape, std::int64_t width)
    : tokens(input(context, GGML_TYPE_I32, shape.tokens)),
      hidden(input(context, GGML_TYPE_F32, width, shape.tokens)),
      positions(input(context, GGML_TYPE_I32, shape.tokens)),
      cache_rows(input(context, GGML_TYPE_I64, shape.tokens)),
      output_rows(input(context, GGML_TYPE_I32, shape.outputs)) {
  for (const StepShape::Sequence& sequence : shape.sequences) {
    masks.push_back(input(context, GGML_TYPE_F16, sequence.visible, sequence.count));
  }
}

void StepInputs::fill(const Batch& batch, std::span<const float> hidden_rows, int context) const {
  std::vector<std::int32_t> position_of;
  std::vector<std::int64_t> row_of;
  std::vector<std::int32_t> wanted;
  for (std::size_t r = 0; r < batch.runs.size(); ++r) {
    const Run& run = batch.runs[r];
    fill_mask(masks[r], run);
    for (int i = 0; i < run.count; ++i) {
      if (i >= run.count - run.outputs) wanted.push_back(static_cast<int>(position_of.size()));
      position_of.push_back(run.position + i);
      row_of.push_back(std::int64_t{run.slot} * context + run.position + i);
    }
  }
  set(tokens, batch.tokens);
  set(hidden, hidden_rows);
  set(positions, position_of);
  set(cache_rows, row_of);
  set(output_rows, wanted);
}

}  // namespace baton
