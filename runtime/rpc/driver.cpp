#include "runtime/rpc/driver.hpp"

#include <unistd.h>

#include <iostream>

#include "base/blocking_queue.hpp"
#include "probe/devices.hpp"
#include "probe/probe.hpp"
#include "runtime/model/model_runner.hpp"
#include "runtime/pipeline/caps_json.hpp"
#include "runtime/rpc/driven_block.hpp"
#include "runtime/rpc/driver_call.hpp"
#include "transport/network.hpp"

namespace baton {
namespace {

using nlohmann::json;

template <typename Kind>
Kind unpack(const json& kind, std::vector<std::byte> payload) {
  return std::get<Kind>(decode({.kind = kind, .payload = std::move(payload)}));
}

CacheSpan span_in(const json& fields) {
  CacheSpan span{fields.at(0), fields.at(1), fields.at(2), fields.at(3)};
  if (fields.size() > 4) span.units = {fields.at(4), fields.at(5)};
  return span;
}

class Driver {
 public:
  explicit Driver(Connection worker) : worker_(std::move(worker)) {
    // The computing thread may be stuck in ggml, so it is not left to notice.
    worker_.subscribe([this](Arrival arrival) {
      if (!std::holds_alternative<Frame>(arrival)) ::_exit(0);
      calls_.push(std::get<Frame>(std::move(arrival)));
    });
  }

  [[noreturn]] void serve() {
    for (;;) {
      try {
        worker_.send(answer(DriverCall::from(calls_.pop())).frame());
      } catch (const std::exception&) {
        const Failure failure = current_failure();
        worker_.send(DriverCall{"failed", {failure.cause, failure.message}}.frame());
      }
    }
  }

 private:
  DriverCall answer(DriverCall call) {
    auto& [what, fields, bytes] = call;
    DriverCall done{"done"};
    if (what == "probe") {
      done.fields = probe(unpack<Probe>(fields, std::move(bytes)));
    } else if (what == "open") {
      open(unpack<ModelIndex>(fields.at("kind"), std::move(bytes)).index, fields);
    } else if (what == "load") {
      done.fields = load(unpack<Load>(fields, std::move(bytes)).block);
    } else if (what == "forward") {
      const auto step = unpack<Step>(fields, std::move(bytes));
      const auto values = std::as_bytes(block_->forward(step.batch, step.hidden));
      done.bytes.assign_range(values);
      const PagingCounts counts = block_->paging();
      done.fields = {counts.hits, counts.misses, counts.bytes_read};
    } else if (what == "copy_prefix") {
      block_->copy_prefix({fields.at(0), fields.at(1), fields.at(2)});
    } else if (what == "save_cache") {
      done.bytes = block_->save_cache(span_in(fields));
    } else if (what == "restore_cache") {
      block_->restore_cache(span_in(fields), bytes);
    } else if (const auto positions = block_->checkpoints(fields)) {
      done.fields = *positions;
    }
    return done;
  }

  static json probe(const Probe& request) {
    add_rpc_devices(request.rpc_devices);
    json devices = json::array();
    for (const std::string& name : request.rpc_devices) {
      devices.push_back(probe_rpc_device(
          name, {.kernels = request.kernels, .duration = Seconds(request.seconds)}));
    }
    return devices;
  }

  // The worker fills any holes in the files.
  void open(TensorIndex index, const json& fields) {
    for (const std::string file : fields.at("files")) index.files.emplace_back(file);
    for (std::size_t i = 0; i < index.tensors.size(); ++i)
      std::tie(index.tensors[i].file, index.tensors[i].offset) =
          fields.at("places").at(i).get<std::pair<std::size_t, Bytes>>();
    source_ = std::make_shared<TensorSource>(
        std::move(index), [this](const TensorSource& source, const TensorDemand& demand) {
          json numbers = json::array();
          for (const TensorInfo* tensor : demand.tensors)
            numbers.push_back(tensor - source.index().tensors.data());
          worker_.send(DriverCall{"require", {numbers, !demand.pager.expired()}}.frame());
          calls_.pop();
        });
  }

  json load(const BlockSpec& spec) {
    add_rpc_devices(rpc_devices_of(spec));
    block_.emplace(store_for(source_, spec), spec);
    block_->load({}, [this](std::string_view what, Bytes done, Bytes total) {
      worker_.send(DriverCall{"progress", {what, done, total}}.frame());
    });
    json units = json::array();
    for (int layer = 0; layer < spec.layers.end; ++layer)
      units.push_back(block_->cache_units(layer));
    return {block_->cache_bytes_per_token().value_or(0), units};
  }

  BlockingQueue<Frame> calls_;
  Connection worker_;
  std::shared_ptr<const TensorSource> source_;
  std::optional<ModelRunner> block_;
};

}  // namespace

void drive_rpc() {
  ::setenv("GGML_NO_BACKTRACE", "1", 1);  // or it would run a debugger when a server is lost
  ::setenv("GGML_RPC_NO_RDMA", "1", 1);
  std::string address;
  std::string key;
  std::cin >> address >> key;
  Network network(ClusterKey::parse(key, "standard input"));
  Driver(network.dial(Address::parse(address), driver_label).get()).serve();
}

}  // namespace baton
