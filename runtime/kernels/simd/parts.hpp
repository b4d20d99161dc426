#pragma once

#include "runtime/kernels/simd/vectors.hpp"

// What the files of this folder give to the target's KernelSet.
namespace baton::HWY_NAMESPACE {

std::vector<MatrixKernels> block_products();
std::vector<MatrixKernels> float_products();
bool takes_cache(ggml_type type);
void attend(const AttentionTask& task);
void join_strands(const float* strands, int count, const float* sink, std::span<float> result);
void recur(const DeltaHead& head);
void add_rows(std::span<const WeightedRow> rows, std::int64_t length, float* sums);
void normalise(std::span<const float> row, float epsilon, const float* gains, float* result);

}  // namespace baton::HWY_NAMESPACE
