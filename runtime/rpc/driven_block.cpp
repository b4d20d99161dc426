#include "runtime/rpc/driven_block.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <set>

#include "base/blocking_queue.hpp"
#include "base/subprocess.hpp"
#include "planner/device_choice.hpp"
#include "runtime/pipeline/caps_json.hpp"
#include "runtime/rpc/driver_call.hpp"
#include "transport/listener.hpp"

namespace baton {
namespace {

using nlohmann::json;

constexpr Seconds time_to_start{30};
constexpr Seconds look_interval{0.1};
constexpr Seconds most_probe_silence{120};
constexpr Seconds most_copy_delay{10};  // which covers a recurrent state
constexpr double least_copy_bytes_per_second = 1e6;

DriverCall packed(std::string what, const Message& message) {
  Frame frame = encode(message);
  return {std::move(what), frame.kind, std::move(frame.payload)};
}

json fields_of(const CacheSpan& span) {
  json fields{span.slot, span.layer, span.begin, span.end};
  if (span.units) fields.insert(fields.end(), {span.units->begin, span.units->end});
  return fields;
}

// The child, which is killed when this goes.
class DriverProcess {
 public:
  DriverProcess(const std::vector<std::string>& command, const std::vector<std::string>& devices,
                std::stop_token given_up)
      : name_(fmt::format("{}", fmt::join(devices, " and "))), given_up_(std::move(given_up)) {
    if (command.empty()) throw Error("this worker has no driver for {}", name_);
    process_.emplace(command).write(
        fmt::format("{} {}\n", listener_.address().text(), key_.text()));
    std::optional<Connection> call = listener_.claim(driver_label, time_to_start, given_up_);
    if (!call) throw Error("the driver of {} did not start", name_);
    connection_.emplace(std::move(*call)).subscribe([this](Arrival arrival) {
      arrivals_.push(std::move(arrival));
    });
  }

  void tell(const DriverCall& call) try {
    connection_->send(call.frame());
  } catch (const LinkError&) {
    fail("was lost");
  }

  // `meanwhile` gets whatever comes before the answer.
  DriverCall ask(const DriverCall& request,
                 const std::function<void(const DriverCall&)>& meanwhile = {},
                 const std::stop_token& stop = {}, Seconds most_silence = Seconds::max()) {
    tell(request);
    for (Instant heard = Clock::now();;) {
      const std::optional<Arrival> arrival = arrivals_.pop(after(look_interval));
      if (!arrival && (given_up_.stop_requested() || Clock::now() - heard > most_silence))
        fail("does not answer");
      if (stop.stop_requested()) throw Error("loading was cancelled");
      if (!arrival) continue;
      if (!std::holds_alternative<Frame>(*arrival)) fail("was lost");
      DriverCall call = DriverCall::from(std::get<Frame>(*arrival));
      if (call.what == "done") return call;
      if (call.what == "failed") {
        const std::string message = call.fields.at(1);
        if (call.fields.at(0) == Failure::Cause::input) throw InputError("{}", message);
        throw Error("{}", message);
      }
      meanwhile(call);
      heard = Clock::now();
    }
  }

 private:
  [[noreturn]] void fail(std::string_view how) {
    process_.reset();
    throw DeviceLost("the RPC server of {} {}", name_, how);
  }

  std::string name_;
  std::stop_token given_up_;
  ClusterKey key_ = ClusterKey::generate();
  Network network_{key_};
  Listener listener_{network_, {"127.0.0.1", 0}};
  BlockingQueue<Arrival> arrivals_;
  std::optional<Connection> connection_;
  std::optional<Subprocess> process_;
};

class DrivenBlock final : public BlockRunner {
 public:
  DrivenBlock(std::vector<std::string> command, std::shared_ptr<const TensorSource> source,
              BlockSpec spec, std::stop_token given_up)
      : command_(std::move(command)),
        source_(std::move(source)),
        spec_(std::move(spec)),
        given_up_(std::move(given_up)) {}

  // Not before, as the server has to be free of the block that this one replaces.
  void load(const std::stop_token& stop, const Progress& progress) override {
    driver_ = std::make_unique<DriverProcess>(command_, rpc_devices_of(spec_), given_up_);
    driver_->ask(opening());
    const auto meanwhile = [&](const DriverCall& call) {
      if (call.what == "require") return require(call.fields, stop, progress);
      if (progress)
        progress(call.fields.at(0).get<std::string>(), call.fields.at(1), call.fields.at(2));
    };
    const json loaded = driver_->ask(packed("load", Load{1, spec_}), meanwhile, stop).fields;
    token_bytes_ = loaded.at(0);
    loaded.at(1).get_to(units_);
  }

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override {
    const DriverCall done =
        driver_->ask(packed("forward", Step{.batch = batch,
                                            .draws = std::vector<Draw>(batch.runs.size()),
                                            .hidden = {hidden.begin(), hidden.end()}}));
    paging_ = {done.fields.at(0), done.fields.at(1), done.fields.at(2)};
    may_be_computing_ = done.bytes.empty();
    values_.resize(done.bytes.size() / sizeof(float));
    std::ranges::copy(done.bytes, std::as_writable_bytes(std::span(values_)).begin());
    return values_;
  }

  void copy_prefix(const PrefixCopy& copy) override {
    driver_->ask({"copy_prefix", {copy.from, copy.to, copy.count}});
  }
  std::vector<std::byte> save_cache(const CacheSpan& span) override {
    return copy_cache({"save_cache", fields_of(span)}, span);
  }
  void restore_cache(const CacheSpan& span, std::span<const std::byte> bytes) override {
    copy_cache({"restore_cache", fields_of(span), {bytes.begin(), bytes.end()}}, span);
  }
  std::optional<std::vector<int>> checkpoints(int slot) const override {
    const json positions = driver_->ask({"checkpoints", slot}).fields;
    return positions.is_null() ? std::nullopt : std::optional(positions.get<std::vector<int>>());
  }

  std::optional<Bytes> cache_bytes_per_token() const override { return token_bytes_; }
  std::int64_t cache_units(int layer) const override { return units_.at(layer); }
  PagingCounts paging() const override { return paging_; }

 private:
  // The coordinator times only steps closely. After one that returned nothing the server may still
  // be computing, for any time.
  std::vector<std::byte> copy_cache(const DriverCall& call, const CacheSpan& span) {
    const double bytes =
        std::max(1.0 * call.bytes.size(), 1.0 * token_bytes_ * (span.end - span.begin));
    const Seconds limit = may_be_computing_
                              ? Seconds::max()
                              : most_copy_delay + Seconds(bytes / least_copy_bytes_per_second);
    return driver_->ask(call, {}, {}, limit).bytes;
  }

  DriverCall opening() const {
    const TensorIndex& index = source_->index();
    DriverCall call =
        packed("open", ModelIndex{.fingerprint = std::string(16, '0'), .index = index});
    call.fields = {{"kind", call.fields}, {"files", json::array()}, {"places", json::array()}};
    // By descriptor, as the paths may lead to other files by now.
    for (const InputFile& file : source_->files())
      call.fields["files"].push_back(fmt::format("/proc/{}/fd/{}", ::getpid(), file.descriptor()));
    for (const TensorInfo& tensor : index.tensors)
      call.fields["places"].push_back({tensor.file, tensor.offset});
    return call;
  }

  void require(const json& fields, const std::stop_token& stop, const Progress& progress) {
    TensorDemand demand{.stop = stop, .progress = progress};
    for (const std::size_t number : fields.at(0))
      demand.tensors.push_back(&source_->index().tensors.at(number));
    if (fields.at(1)) demand.pager = lifetime_;
    source_->require(demand);
    driver_->tell({"done"});
  }

  std::vector<std::string> command_;
  std::shared_ptr<const TensorSource> source_;
  BlockSpec spec_;
  std::stop_token given_up_;
  std::shared_ptr<void> lifetime_ = std::make_shared<bool>();
  std::unique_ptr<DriverProcess> driver_;
  Bytes token_bytes_ = 0;
  std::vector<std::int64_t> units_;  // by layer
  PagingCounts paging_;
  bool may_be_computing_ = false;
  std::vector<float> values_;
};

}  // namespace

std::vector<std::string> rpc_devices_of(const BlockSpec& spec) {
  std::set<std::string> names(spec.layer_devices.begin(), spec.layer_devices.end());
  names.insert(spec.head_device);
  std::erase_if(names, std::not_fn(is_rpc_device));
  return {names.begin(), names.end()};
}

std::unique_ptr<BlockRunner> driven_block(std::vector<std::string> driver,
                                          std::shared_ptr<const TensorSource> source,
                                          BlockSpec spec, std::stop_token given_up) {
  return std::make_unique<DrivenBlock>(std::move(driver), std::move(source), std::move(spec),
                                       std::move(given_up));
}

std::vector<DeviceCaps> probe_rpc_devices(const std::vector<std::string>& driver,
                                          const Probe& request, const std::stop_token& given_up) {
  return DriverProcess(driver, request.rpc_devices, given_up)
      .ask(packed("probe", request), {}, {}, most_probe_silence)
      .fields;
}

}  // namespace baton
