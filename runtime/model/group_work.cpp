#include "runtime/model/group_work.hpp"

#include <cstring>
#include <utility>

#include "runtime/kernels/custom_node.hpp"

namespace baton {

bool GroupWork::set_partners(const Partners& partners) {
  return (std::exchange(partners_, partners).device == nullptr) != (partners.device == nullptr);
}

// After a failure the step goes on alone to its end, and is then thrown away.
void GroupWork::add_up(Collectives* over, const ggml_tensor& partial) try {
  if (failure_) return;
  if (over == nullptr) throw Error("a shared block was given no partners");
  over->all_reduce(std::span(static_cast<float*>(partial.data), ggml_nelements(&partial)),
                   Reduction::sum);
} catch (const std::exception&) {
  failure_ = std::current_exception();
}

ggml_tensor* GroupWork::sum(ggml_context* context, ggml_tensor* partial, const Backend* device) {
  if (ggml_nelements(partial) == 0) return partial;
  if (device != nullptr && partners_.device != nullptr)
    return on_device_.emplace(ggml_cont(context, partial), device).first->first;
  const auto add_all = [this](const ggml_tensor& result, NodeThread thread) {
    if (thread.number > 0) return;
    std::memcpy(result.data, result.src[0]->data, ggml_nbytes(&result));
    add_up(partners_.host, result);
  };
  if (!ggml_is_contiguous(partial)) partial = ggml_cont(context, partial);
  return custom_node(context, {partial->ne[0], partial->ne[1], partial->ne[2]}, {partial}, add_all);
}

// ggml asks whether to stop at a node, and calls again once the device has finished it.
void GroupWork::place_sums(ggml_backend_sched_t scheduler) {
  for (const auto& [sum, device] : on_device_)
    ggml_backend_sched_set_tensor_backend(scheduler, sum, device->get());
  const auto at_node = [](ggml_tensor* node, bool is_question, void* data) {
    auto& work = *static_cast<GroupWork*>(data);
    if (is_question) return work.on_device_.contains(node);
    work.add_up(work.partners_.device, *node);
    return true;
  };
  ggml_backend_sched_set_eval_callback(scheduler, on_device_.empty() ? nullptr : +at_node, this);
}

void GroupWork::throw_any_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

std::span<const float> GroupWork::gather_logits(std::span<const float> own,
                                                const Hyperparameters& model, std::int64_t units) {
  if (!model.share.leads()) {
    partners_.host->send(std::as_bytes(own), 0);
    return {};
  }
  const auto rows = static_cast<std::int64_t>(own.size()) / model.own_tokens.size();
  const std::int64_t unit = model.vocabulary / units;
  logits_.resize(rows * model.vocabulary);
  for (Share share = model.share; share.member < share.members(); ++share.member) {
    const std::int64_t length = share.of(units).size() * unit;
    if (!share.leads()) {
      arrival_.resize(rows * length);
      partners_.host->receive(std::as_writable_bytes(std::span(arrival_)), share.member);
      own = arrival_;
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      std::ranges::copy(own.subspan(row * length, length),
                        &logits_[row * model.vocabulary + share.of(units).begin * unit]);
    }
  }
  return logits_;
}

}  // namespace baton
