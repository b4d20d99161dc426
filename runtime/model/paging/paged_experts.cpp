#include "runtime/model/paging/paged_experts.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/kernels/packed_matrix.hpp"
#include "runtime/kernels/tensor_parts.hpp"

namespace baton {
namespace {

constexpr std::size_t most_tensors = 64;  // in one expert's graph

// Enough for each projection's product, scaled and biased, and an activation of several steps.
// A rounded input takes a whole slab at least.
Bytes workshop_bytes(const ExpertNetwork& network, std::size_t tokens) {
  Bytes values = 64;
  for (const auto& [stored, matrices, scales, biases] : network.projections)
    values += 4 * std::max<std::int64_t>(stored->dim(0), 256) + 3 * stored->dim(1);
  return tokens * values * sizeof(float) + 2 * most_tensors * ggml_tensor_overhead() +
         ggml_graph_overhead_custom(most_tensors, false);
}

Tensor filled(ggml_context* context, std::size_t tokens, std::int32_t value) {
  Tensor list = ggml_new_tensor_2d(context, GGML_TYPE_I32, 1, static_cast<std::int64_t>(tokens));
  std::fill_n(static_cast<std::int32_t*>(list->data), tokens, value);
  return list;
}

}  // namespace

Tensor PagedExperts::apply(ggml_context* context, int layer, const ExpertNetwork& network, Tensor x,
                           Tensor places) {
  if (!layers_.contains(layer)) {
    std::vector<const TensorInfo*> tensors(network.projections.size());
    std::ranges::transform(network.projections, tensors.begin(),
                           &ExpertNetwork::Projection::stored);
    cache_.add_layer(layer, std::move(tensors), network.kernels);
  }
  Layer& own = layers_[layer] = {this, layer, network};
  std::array inputs{x, places};
  return ggml_custom_4d(context, GGML_TYPE_F32, x->ne[0], places->ne[0], x->ne[1], 1, inputs.data(),
                        inputs.size(), operate, GGML_N_TASKS_MAX, &own);
}

void PagedExperts::load(Bytes budget, int threads, const std::stop_token& stop,
                        const Progress& progress) {
  if (layers_.empty()) return;
  while (std::ssize(workshops_) < threads) workshops_.push_back({Backend(find_device("cpu"), 1)});
  for (const auto& [number, layer] : layers_) {
    for (const auto& projection : layer.network.projections) {
      if (projection.biases != nullptr) budget -= std::min(budget, ggml_nbytes(projection.biases));
    }
  }
  cache_.load(budget, stop, progress);
}

void PagedExperts::throw_any_failure() {
  if (!failure_.empty()) throw Error("{}", std::exchange(failure_, {}));
}

// The first thread to come asks for the experts.
void PagedExperts::enter(const Layer& layer, const ggml_tensor& result, int threads) {
  const ggml_tensor& experts = *result.src[1];
  const std::scoped_lock lock(mutex_);
  const bool is_first = threads_to_come_ == 0;
  threads_to_come_ = (is_first ? threads : threads_to_come_) - 1;
  if (!is_first || !failure_.empty()) return;
  uses_.assign(layer.network.projections.front().stored->dim(2), {});
  for (std::int64_t token = 0; token < experts.ne[1]; ++token) {
    const auto* chosen = row_of<std::int32_t>(experts, token);
    for (std::int64_t choice = 0; choice < experts.ne[0]; ++choice) {
      if (chosen[choice] >= 0) uses_[chosen[choice]].push_back({choice, token});
      if (chosen[choice] < 0) std::memset(row_of(result, choice, token), 0, result.nb[1]);
    }
  }
  std::vector<ExpertCache::Demand> demands;
  for (int expert = 0; expert < std::ssize(uses_); ++expert) {
    if (!uses_[expert].empty()) demands.push_back({expert, static_cast<int>(uses_[expert].size())});
  }
  cache_.request(layer.number, demands);
}

// A small graph of its own gives the expert the very kernels that a resident one has.
void PagedExperts::compute(const Layer& layer, const ExpertCache::Loan& loan, Tensor result,
                           Workshop& shop) {
  const std::vector<Use>& uses = uses_[loan.expert];
  if (const Bytes needed = workshop_bytes(layer.network, uses.size()); needed > shop.size) {
    shop.size = 0;
    shop.memory.reset();
    shop.memory = aligned_memory(needed);
    shop.size = needed;
  }
  const ggml_context_ptr owner(ggml_init({shop.size, shop.memory.get(), true}));
  ggml_context* context = owner.get();
  ExpertNetwork one = layer.network;
  for (std::size_t i = 0; auto& [stored, matrices, scales, biases] : one.projections) {
    matrices = ggml_new_tensor_2d(context, static_cast<ggml_type>(stored->type.id), stored->dim(0),
                                  stored->dim(1));
    matrices->data = loan.matrices[i].data;
    mark_packed(*matrices, loan.matrices[i++].packed_for);
  }
  ggml_set_no_alloc(context, false);
  Tensor x = ggml_new_tensor_2d(context, GGML_TYPE_F32, result->ne[0], std::ssize(uses));
  for (std::int64_t i = 0; const Use& use : uses)
    std::memcpy(row_of(*x, i++), row_of(*result->src[0], use.token), x->nb[1]);

  Tensor y = one.apply(context, x, filled(context, uses.size(), one.first_expert + loan.expert),
                       filled(context, uses.size(), 0));
  ggml_cgraph* graph = ggml_new_graph_custom(context, most_tensors, false);
  ggml_build_forward_expand(graph, y);
  if (ggml_backend_graph_compute(shop.backend.get(), graph) != GGML_STATUS_SUCCESS)
    throw Error("cannot compute an expert of layer {}", layer.number);
  for (std::int64_t i = 0; const Use& use : uses)
    std::memcpy(row_of(*result, use.choice, use.token), row_of(*y, 0, i++), x->nb[1]);
}

void PagedExperts::operate(Tensor result, int thread, int threads, void* layer) {
  const Layer& own = *static_cast<const Layer*>(layer);
  PagedExperts& pager = *own.pager;
  pager.enter(own, *result, threads);
  for (bool has_more = true; has_more;) {
    std::optional<ExpertCache::Loan> loan;
    try {
      loan = pager.cache_.take();
      has_more = loan.has_value();
      if (loan) pager.compute(own, *loan, result, pager.workshops_.at(thread));
    } catch (const std::exception& error) {
      const std::scoped_lock lock(pager.mutex_);
      pager.failure_ = error.what();
    }
    if (loan) pager.cache_.give_back(*loan);
  }
}

}  // namespace baton
