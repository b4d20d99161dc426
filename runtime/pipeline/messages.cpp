#include "runtime/pipeline/messages.hpp"

#include "planner/blocks.hpp"
#include "runtime/pipeline/caps_json.hpp"

namespace baton {

using nlohmann::json;

// nlohmann finds these by argument-dependent look-up, so they cannot be in an unnamed namespace.
static void to_json(json& out, const Address& address) { out = address.text(); }
static void from_json(const json& in, Address& to) { to = Address::parse(in.get<std::string>()); }

BATON_JSON_RECORD(LayerRange, begin, end)
BATON_JSON_RECORD(Share, weights, member)
BATON_JSON_RECORD(Workload, context, streams, micro_batch, logit_rows, cache_type)
BATON_JSON_RECORD(BlockSpec, layers, role, workload, layer_devices, head_device, requantised_to,
                  threads, experts_on_gpu, expert_cache_bytes, share)
BATON_JSON_RECORD(PagingCounts, hits, misses, bytes_read)
BATON_JSON_RECORD(ModelLocation, path, ckpt_dir, cache_quota)
BATON_JSON_RECORD(Welcome, worker, machine, host, build, cpus, threads, threads_chosen, attached,
                  phase)
BATON_JSON_RECORD(OpenModel, location, fingerprint)
BATON_JSON_RECORD(ModelOpened, path, fingerprint)
BATON_JSON_RECORD(Probe, location, threads, seconds, kernels, rpc_devices)
BATON_JSON_RECORD(StreamMemory, threads, bytes, seconds)
BATON_JSON_RECORD(MeasureLink, address)
BATON_JSON_RECORD(StageStatus, state, world_size, rank, layers, cached_tokens, planned_bytes,
                  resident_bytes, planned_gpu_bytes, predicted_step_seconds, measured_step_seconds,
                  load, steps, paging, received_bytes, receiving_seconds)
BATON_JSON_RECORD(Petition, what, node, asker)
BATON_JSON_RECORD(Answer, asker, outcome, text, json, done, total)
BATON_JSON_RECORD(Claim, coordinator, timeout_seconds)
BATON_JSON_RECORD(Done, ticket)
BATON_JSON_RECORD(Load, ticket, block, precision, beside, park, spare_bytes, planned_bytes,
                  planned_gpu_bytes, predicted_step_seconds)
BATON_JSON_RECORD(Unload, block)
BATON_JSON_RECORD(Connect, link, end, peer, fills_running, members, rank, cuda_device,
                  nccl_between_machines)
BATON_JSON_RECORD(Disconnect, link)
BATON_JSON_RECORD(LinkLost, link, cause, peer)
BATON_JSON_RECORD(MoveCache, ticket, mode, link, from, to, layers, slots, to_share,
                  with_whole_layers)
BATON_JSON_RECORD(CacheFence, sent_bytes, ticket, passed)
BATON_JSON_RECORD(Forget, slots)
BATON_JSON_RECORD(Activate, ticket, block, next, rank, world_size, group, prefills)
BATON_JSON_RECORD(AskHolding, ticket, block, slot)
BATON_JSON_RECORD(StandBy, block)
BATON_JSON_RECORD(Skip, steps)
BATON_JSON_RECORD(RollCall, ticket)
BATON_JSON_RECORD(Heartbeat, work_seconds, step_tokens, step_reach, loaded_bytes, bytes_to_load,
                  loading)
BATON_JSON_RECORD(CallBack, label)
BATON_JSON_RECORD(Suppliers, peers)
BATON_JSON_RECORD(AskWeights, fingerprint, tensor, offset, held)
BATON_JSON_RECORD(Working, what, done, total)
BATON_JSON_RECORD(Failure, cause, message, block)

namespace {

constexpr Bytes max_control_bytes = 4 * megabyte;
constexpr int max_kernels = 256;
constexpr double max_probe_seconds = 60;

template <typename T>
concept Binary = requires(PayloadReader& in, T& message) { read(in, message); };

void check_range(const char* what, double value, double least, double most) {
  if (value < least || value > most)
    throw Error("{} is {}, not {} to {}", what, value, least, most);
}

void check(const auto& /*needs no check*/) {}

void check(const Probe& probe) {
  check_range("threads", probe.threads, 1, max_threads);
  check_range("the probe's time", probe.seconds, 0, max_probe_seconds);
  check_range("the number of kernels", probe.kernels.size(), 0, max_kernels);
}

void check(const StreamMemory& order) {
  check_range("threads", order.threads, 1, max_threads);
  check_range("the buffer's size", order.bytes, megabyte, gigabyte);
  check_range("the probe's time", order.seconds, 0, max_probe_seconds);
}

void check_share(const Share& share) {
  check_range("the size of a group", share.weights.size(), 1, max_group_size);
  check_range("the member", share.member, 0, share.members() - 1);
  for (const int weight : share.weights)
    check_range("a member's weight", weight, 1, Share::most_weight);
}

void check_layers(LayerRange layers) {
  check_range("the first layer", layers.begin, 0, max_layers - 1);
  check_range("the layers' end", layers.end, layers.begin + 1, max_layers);
}

void check_slots(const std::vector<int>& slots) {
  for (const int slot : slots) check_range("a stream", slot, 0, max_streams - 1);
}

template <typename Choice>
void check_choice(const char* what, Choice value, Choice last) {
  check_range(what, static_cast<int>(value), 0, static_cast<int>(last));
}

void check(const Load& load) {
  if (load.ticket == no_ticket) throw Error("a block needs a ticket");
  check_range("threads", load.block.threads, 1, max_threads);
  check_layers(load.block.layers);
  check_choice("the role", load.block.role, StageRole::last);
  check_choice("the precision", load.precision, HopPrecision::bf16);
  check_workload(load.block.workload);
  check_slots(load.park);
  check_share(load.block.share);
}

void check(const MoveCache& move) {
  check_choice("the mode", move.mode, MoveCache::Mode::pull);
  check_layers(move.layers);
  check_slots(move.slots);
  check_share(move.to_share);
}

void check(const AskHolding& order) { check_slots({order.slot}); }
void check(const Welcome& welcome) { check_choice("the phase", welcome.phase, Phase::decode); }

void check(const Claim& claim) {
  check_range("the timeout", claim.timeout_seconds, least_failure_timeout.count(),
              most_failure_timeout.count());
}

void check(const Suppliers& suppliers) {
  check_range("the number of peers", suppliers.peers.size(), 0, most_suppliers);
}

void check(const Connect& order) {
  check_choice("the end", order.end, Connect::End::joins);
  check_range("the size of a group", order.members.size(), 0, max_group_size);
}

void check(const Petition& petition) {
  check_choice("the petition", petition.what, Petition::For::undo);
}

void check(const StageStatus& status) {
  check_choice("the state", status.state, StageStatus::State::unclaimed);
}

template <typename T>
Message decode_as(std::span<const std::byte> payload) {
  T message;
  if constexpr (Binary<T>) {
    PayloadReader in(payload);
    read(in, message);
    in.expect_end();
  } else if constexpr (std::is_empty_v<T>) {
    PayloadReader(payload).expect_end();
  } else {
    if (payload.size() > max_control_bytes) throw Error("a control message is too large");
    const auto* text = reinterpret_cast<const char*>(payload.data());
    try {
      from_json(json::parse(text, text + payload.size()), message);
    } catch (const json::exception& error) {
      throw Error("a malformed message: {}", error.what());
    }
    check(message);
  }
  return message;
}

template <typename... Kinds>
constexpr auto decoders_of(std::type_identity<std::variant<Kinds...>> /*kinds*/) {
  return std::array{&decode_as<Kinds>...};
}

template <typename... Kinds>
constexpr auto orders_among(std::type_identity<std::variant<Kinds...>> /*kinds*/) {
  return std::array{is_order<Kinds>...};
}

}  // namespace

Failure current_failure() {
  try {
    throw;
  } catch (const InputError& error) {
    return {Failure::Cause::input, error.what()};
  } catch (const std::bad_alloc&) {
    return {Failure::Cause::own, "out of memory"};
  } catch (const std::exception& error) {
    return {Failure::Cause::own, error.what()};
  }
}

bool holds_order(const Frame& frame) {
  static constexpr auto orders = orders_among(std::type_identity<Message>());
  const int index = frame.kind - frame_kind::first_user;
  return index >= 0 && index < std::ssize(orders) && orders[index];
}

Frame encode(const Message& message, std::uint32_t epoch) {
  const auto payload = []<typename T>(const T& held) {
    if constexpr (Binary<T>) {
      PayloadWriter out;
      write(out, held);
      return out.take();
    } else if constexpr (std::is_empty_v<T>) {
      return std::vector<std::byte>();
    } else {
      const std::string text = json(held).dump(-1, ' ', false, json::error_handler_t::replace);
      const auto bytes = std::as_bytes(std::span(text));
      return std::vector(bytes.begin(), bytes.end());
    }
  };
  return {static_cast<std::uint16_t>(frame_kind::first_user + message.index()), epoch,
          std::visit(payload, message)};
}

Message decode(const Frame& frame) {
  static constexpr auto decoders = decoders_of(std::type_identity<Message>());
  const int index = frame.kind - frame_kind::first_user;
  if (index < 0 || index >= std::ssize(decoders)) throw Error("unknown message {}", frame.kind);
  return decoders[index](frame.payload);
}

}  // namespace baton
