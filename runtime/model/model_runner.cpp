#include "runtime/model/model_runner.hpp"

#include <algorithm>
#include <list>

#include "planner/ggml_log.hpp"
#include "planner/requantise.hpp"
#include "runtime/kernels/tensor_parts.hpp"
#include "runtime/model/architecture.hpp"
#include "runtime/model/paging/paged_experts.hpp"
#include "runtime/model/recurrent_cache.hpp"

namespace baton {
namespace {

// Upper bounds on the tensors of a graph, views included.
constexpr std::size_t tensors_per_layer = 256;
constexpr std::size_t tensors_per_layer_and_sequence = 16;
constexpr std::size_t tensors_per_recurrence_or_pooling = 128;
constexpr std::size_t tensors_per_expert_used = 2;

std::size_t graph_size(const Hyperparameters& model, int layers, std::size_t sequences) {
  const bool is_elaborate = std::ranges::any_of(model.caches, [](const CacheShape& cache) {
    return cache.kind == CacheKind::recurrent || cache.pool_size > 0;
  });
  const std::size_t per_sequence =
      is_elaborate ? tensors_per_recurrence_or_pooling : tensors_per_layer_and_sequence;
  return (layers + 1) * (tensors_per_layer + per_sequence * sequences +
                         tensors_per_expert_used * model.routing.used);
}

// The batch that needs the most scratch memory.
Batch largest_batch(const Workload& workload) {
  const int count = std::min(workload.micro_batch, workload.context);
  return {{{0, workload.context - count, count, std::min(count, workload.logit_rows)}},
          std::vector<Token>(count)};
}

std::optional<TensorType> rung_of(const BlockSpec& spec) {
  const auto rung = ladder_type(spec.requantised_to);
  if (rung || spec.requantised_to.empty()) return rung;
  throw InputError("cannot convert weights to '{}'", spec.requantised_to);
}

// A store of its own, for a caller who keeps `source` alive.
std::shared_ptr<WeightStore> borrowing_store(const TensorSource& source, const BlockSpec& spec) {
  return store_for({&source, [](const TensorSource*) {}}, spec);
}

Hyperparameters settings_of_share(const WeightStore& store, const Architecture& architecture,
                                  const Share& share) {
  Hyperparameters model(*store.whole, architecture);
  model.take_share(share, store.cuts);
  return model;
}

Tensor columns(ggml_context& context, Tensor rows, std::int64_t first, std::int64_t count) {
  return ggml_cont(&context, some_columns(&context, rows, first, count));
}

struct Graph {
  Graph(const StepShape& step_shape, std::size_t size, const Hyperparameters& model,
        const BlockSpec& spec)
      : shape(step_shape),
        context(new_tensor_context(size)),
        nodes(ggml_new_graph_custom(context.get(), size, false)),
        inputs(*context, shape, model, spec) {}

  StepShape shape;
  ggml_context_ptr context;
  ggml_cgraph* nodes;
  StepInputs inputs;
  Tensor result = nullptr;  // null when only the cache is wanted
};

}  // namespace

class ModelRunner::Stage {
 public:
  // Declares and checks the weights and the cache, and allocates neither.
  Stage(const std::shared_ptr<WeightStore>& store, BlockSpec spec)
      : architecture_(find_architecture(store->whole->index().metadata)),
        model_(settings_of_share(*store, architecture_, spec.share)),
        spec_(std::move(spec)),
        weights_(store),
        cache_(model_, spec_.workload),
        recurrent_(model_, spec_.workload),
        pager_(*store->source) {
    const LayerRange layers = spec_.layers;
    if (spec_.layer_devices.empty()) spec_.layer_devices.assign(std::max(0, layers.size()), "cpu");
    if (layers.empty() || layers.begin < 0 || layers.end > model_.layers ||
        embeds(spec_.role) != (layers.begin == 0) ||
        samples(spec_.role) != (layers.end == model_.layers) ||
        std::ssize(spec_.layer_devices) != layers.size()) {
      throw InputError("layers {} do not suit this stage of a model of {} layers", layers.text(),
                       model_.layers);
    }
    if (spec_.expert_cache_bytes > 0 && !spec_.requantised_to.empty())
      throw InputError("weights that are converted at load cannot be paged");
    backend("cpu");
    build(shape_of(largest_batch(spec_.workload)));
    weights_.share();
  }

  void load(const std::stop_token& stop, const Progress& progress) {
    weights_.load(spec_.threads, stop, progress);
    pager_.load(spec_.expert_cache_bytes, spec_.threads, stop, progress);
    cache_.allocate();
    recurrent_.allocate();
    std::vector<ggml_backend_t> handles;
    handles.reserve(backends_.size());
    for (const Backend& each : backends_) handles.push_back(each.get());
    const int sequences = std::min(spec_.workload.streams, spec_.workload.micro_batch);
    scheduler_.reset(
        ggml_backend_sched_new(handles.data(), nullptr, static_cast<int>(handles.size()),
                               graph_size(model_, spec_.layers.size(), sequences), false, false));
    const Graph largest = build(shape_of(largest_batch(spec_.workload)));
    pin_nodes(largest);
    if (!ggml_backend_sched_reserve(scheduler_.get(), largest.nodes))
      fail("allocate scratch memory");
  }

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) {
    check_input(batch, hidden);
    const StepShape shape = shape_of(batch);
    if (!graph_ || graph_->shape != shape) {
      ggml_backend_sched_reset(scheduler_.get());
      graph_.reset();
      Graph graph = build(shape);
      pin_nodes(graph);
      if (!ggml_backend_sched_alloc_graph(scheduler_.get(), graph.nodes)) fail("allocate a step");
      graph_ = std::move(graph);
    }
    graph_->inputs.fill(batch, hidden);
    cache_.note(batch);
    recurrent_.begin_step(batch);
    if (ggml_backend_sched_graph_compute(scheduler_.get(), graph_->nodes) != GGML_STATUS_SUCCESS) {
      fail("compute a step");
    }
    pager_.throw_any_failure();
    group_.throw_any_failure();
    const Cut* head = weights_.cut_of("token_embd.weight", spec_.share);
    if (head != nullptr && samples(spec_.role) && shape.outputs > 0)
      return group_.gather_logits(read_result(graph_->result), model_, head->units);
    return spec_.share.leads() ? read_result(graph_->result) : std::span<const float>();
  }

  void set_partners(const Partners& partners) {
    if (group_.set_partners(partners)) graph_.reset();
  }

  // Passes the weights and cache off as allocated, after which they cannot be loaded.
  Bytes measure(const Batch& batch) && {
    const Graph graph = build(shape_of(batch));
    for (int node = 0; node < ggml_graph_n_nodes(graph.nodes); ++node) {
      for (Tensor source : ggml_graph_node(graph.nodes, node)->src) {
        if (source && source->op == GGML_OP_NONE && (source->flags & GGML_TENSOR_FLAG_INPUT) == 0)
          source->data = this;
      }
    }
    const ggml_gallocr_ptr allocator(ggml_gallocr_new(backend("cpu").plain_memory()));
    std::size_t bytes = 0;
    ggml_gallocr_reserve_n_size(allocator.get(), graph.nodes, nullptr, nullptr, &bytes);
    return bytes;
  }

  const Hyperparameters& model() const { return model_; }
  const Weights& weights() const { return weights_; }
  const PagedExperts& pager() const { return pager_; }
  KvCache& cache() { return cache_; }
  RecurrentCache& recurrent() { return recurrent_; }

 private:
  [[noreturn]] static void fail(std::string_view what) {
    throw Error("cannot {}: {}", what, take_ggml_error());
  }

  // ggml's scheduler wants the CPU, which is started first, at the back.
  const Backend& backend(const std::string& name) {
    for (const Backend& started : backends_) {
      if (started.device().name == name) return started;
    }
    return backends_.emplace_front(find_device(name), spec_.threads);
  }

  // Attention is fastest on whole blocks of rows.
  StepShape shape_of(const Batch& batch) const {
    const bool on_cpu = std::ranges::count(spec_.layer_devices, "cpu") == spec_.layers.size();
    return {batch, spec_.workload.context, on_cpu ? 64 : gpu_row_block};
  }

  LayerPlace place_of(int layer) {
    const Backend& dense = backend(spec_.layer_devices[layer - spec_.layers.begin]);
    if (spec_.experts_on_gpu.contains(layer)) return {dense};
    return {dense, backend("cpu"), spec_.expert_cache_bytes > 0 ? &pager_ : nullptr};
  }

  // An RPC device claims to run anything, even a pointer to a function of ours.
  void pin_nodes(const Graph& graph) {
    for (int i = 0; backends_.size() > 1 && i < ggml_graph_n_nodes(graph.nodes); ++i) {
      if (Tensor node = ggml_graph_node(graph.nodes, i); node->op == GGML_OP_CUSTOM)
        ggml_backend_sched_set_tensor_backend(scheduler_.get(), node, backends_.back().get());
    }
    group_.place_sums(scheduler_.get());
  }

  Graph build(const StepShape& shape) {
    group_.begin_graph();
    Graph graph(shape, graph_size(model_, spec_.layers.size(), shape.sequences.size()), model_,
                spec_);
    GraphParts parts{*graph.context, *graph.nodes, model_, spec_.workload, shape,
                     graph.inputs,   weights_,     cache_, recurrent_,     group_};
    Tensor x = graph.inputs.hidden;
    if (embeds(spec_.role)) {
      LayerBuilder builder(parts, -1, {backend("cpu")});
      x = architecture_.embed(builder);
    }
    if (model_.carried_width > 0) {
      const std::int64_t own = model_.hop_width() - model_.carried_width;
      parts.carried = columns(parts.context, x, own, model_.carried_width);
      x = columns(parts.context, x, 0, own);
    }
    for (int layer = spec_.layers.begin; layer < spec_.layers.end; ++layer) {
      LayerBuilder builder(parts, layer, place_of(layer));
      x = architecture_.layer(builder, x);
    }
    if (samples(spec_.role)) {
      if (shape.outputs == 0) return graph;
      LayerBuilder builder(parts, -1, {backend(spec_.head_device)});
      x = architecture_.head(builder, x);
    } else if (parts.carried != nullptr) {
      x = ggml_concat(&parts.context, x, parts.carried, 0);
    }
    ggml_set_output(x);
    ggml_build_forward_expand(graph.nodes, x);
    graph.result = x;
    return graph;
  }

  void check_input(const Batch& batch, std::span<const float> hidden) const {
    check_batch(batch, spec_.workload);
    check_tokens(batch.tokens, model_.vocabulary);
    const std::size_t expected = embeds(spec_.role) ? 0 : batch.tokens.size() * model_.hop_width();
    if (hidden.size() != expected) {
      throw Error("got {} hidden values where {} belong", hidden.size(), expected);
    }
  }

  std::span<const float> read_result(Tensor result) {
    if (result == nullptr) return {};
    const auto count = static_cast<std::size_t>(ggml_nelements(result));
    if (ggml_backend_buffer_is_host(result->buffer)) return {ggml_get_data_f32(result), count};
    downloaded_.resize(count);
    ggml_backend_tensor_get(result, downloaded_.data(), 0, ggml_nbytes(result));
    return downloaded_;
  }

  const Architecture& architecture_;
  const Hyperparameters model_;
  BlockSpec spec_;
  std::list<Backend> backends_;
  Weights weights_;
  KvCache cache_;
  RecurrentCache recurrent_;
  PagedExperts pager_;
  GroupWork group_;
  std::optional<Graph> graph_;  // the last step's
  ggml_backend_sched_ptr scheduler_;
  std::vector<float> downloaded_;
};

ModelRunner::ModelRunner(const TensorSource& source, const BlockSpec& spec)
    : ModelRunner(borrowing_store(source, spec), spec) {
  load({}, {});
}

ModelRunner::ModelRunner(const std::shared_ptr<WeightStore>& store, const BlockSpec& spec)
    : stage_(std::make_unique<Stage>(store, spec)) {}

ModelRunner::~ModelRunner() = default;

void ModelRunner::load(const std::stop_token& stop, const Progress& progress) {
  if (!loaded_) stage_->load(stop, progress);
  loaded_ = true;
}

ModelRunner::Stage& ModelRunner::loaded_stage() {
  if (!loaded_) throw Error("this block is not loaded");
  return *stage_;
}

std::span<const float> ModelRunner::forward(const Batch& batch, std::span<const float> hidden) {
  return loaded_stage().forward(batch, hidden);
}

void ModelRunner::copy_prefix(const PrefixCopy& copy) {
  loaded_stage().cache().copy_prefix(copy);
  stage_->recurrent().copy_prefix(copy);
}

std::optional<Bytes> ModelRunner::cache_bytes_per_token() const {
  return stage_->cache().bytes_per_token() + stage_->recurrent().bytes_per_token();
}

std::vector<std::byte> ModelRunner::save_cache(const CacheSpan& span) {
  RecurrentCache& recurrent = loaded_stage().recurrent();
  return recurrent.holds(span.layer) ? recurrent.save(span) : stage_->cache().save(span);
}

void ModelRunner::restore_cache(const CacheSpan& span, std::span<const std::byte> bytes) {
  RecurrentCache& recurrent = loaded_stage().recurrent();
  recurrent.holds(span.layer) ? recurrent.restore(span, bytes)
                              : stage_->cache().restore(span, bytes);
}

std::int64_t ModelRunner::cache_units(int layer) const {
  return stage_->model().cache_units.at(layer);
}

Regions ModelRunner::cache_in_place(const CacheSpan& span) {
  return loaded_stage().recurrent().holds(span.layer) ? Regions() : stage_->cache().in_place(span);
}

Regions ModelRunner::room_for_cache(const CacheSpan& span, Bytes size) {
  return loaded_stage().cache().room_for(span, size);
}

void ModelRunner::set_partners(const Partners& partners) { stage_->set_partners(partners); }

std::optional<std::vector<int>> ModelRunner::checkpoints(int slot) const {
  // No architecture has both recurrent and windowed layers.
  const auto recurrent = stage_->recurrent().checkpoints(slot);
  return recurrent ? recurrent : stage_->cache().checkpoints(slot);
}

PagingCounts ModelRunner::paging() const { return stage_->pager().counts(); }

Bytes ModelRunner::weight_bytes() const { return stage_->weights().bytes(); }

Bytes ModelRunner::cache_bytes() const {
  return stage_->cache().bytes() + stage_->recurrent().bytes();
}

std::shared_ptr<WeightStore> store_for(std::shared_ptr<const TensorSource> source,
                                       const BlockSpec& spec) {
  return std::make_shared<WeightStore>(std::move(source), spec.share, rung_of(spec));
}

void check_tokens(std::span<const Token> tokens, std::int64_t vocabulary) {
  for (const Token token : tokens) {
    if (token >= 0 && token < vocabulary) continue;
    throw InputError("token {} is outside the model's vocabulary of {}", token, vocabulary);
  }
}

std::int64_t check_model(const TensorSource& source, const Workload& workload) {
  const LayerRange all{0,
                       Hyperparameters(source, find_architecture(source.index().metadata)).layers};
  const ModelRunner::Stage whole(borrowing_store(source, {}),
                                 {.layers = all, .workload = workload});
  whole.weights().check_all_seen(all.end);
  return whole.model().vocabulary;
}

Bytes step_bytes(const TensorSource& source, const BlockSpec& spec, const Batch& batch) {
  return ModelRunner::Stage(borrowing_store(source, spec), spec).measure(batch);
}

}  // namespace baton
