#include "transport/process_group.hpp"

#include <algorithm>
#include <set>

#include "transport/can_call.hpp"
#include "transport/tcp_collectives.hpp"

namespace baton {
namespace {

std::vector<std::string> names_of(const GroupSpec& spec) {
  if (spec.rank < 0 || spec.rank >= std::ssize(spec.members))
    throw InputError("rank {} is not in a group of {}", spec.rank, spec.members.size());
  std::vector<std::string> names(spec.members.size());
  std::ranges::transform(spec.members, names.begin(), &Address::text);
  return names;
}

// With no payload the rank leaves in good order. Otherwise it names the culprit, and on a second
// line the cause.
Frame farewell(std::string_view words = {}) {
  const auto bytes = std::as_bytes(std::span(words));
  return {.kind = frame_kind::farewell, .payload = {bytes.begin(), bytes.end()}};
}

LinkError failure_in(const Frame& frame) {
  const std::string_view words(reinterpret_cast<const char*>(frame.payload.data()),
                               frame.payload.size());
  const std::size_t line = std::min(words.find('\n'), words.size() - 1);
  return {words.substr(0, line), words.substr(line + 1)};
}

template <typename Record>
std::vector<Record> gather(Collectives& group, const Record& own) {
  std::vector<Record> all(group.size(), own);
  group.all_gather(std::as_writable_bytes(std::span(all)));
  return all;
}

std::array<char, 64> fixed(std::string_view text) {
  std::array<char, 64> room{};
  text.copy(room.data(), room.size());
  return room;
}

}  // namespace

ProcessGroup::ProcessGroup(Network& network, Listener& listener, GroupSpec spec,
                           std::stop_token stop)
    : network_(network),
      listener_(listener),
      spec_(std::move(spec)),
      stop_(std::move(stop)),
      watch_(names_of(spec_), {spec_.silence.value_or(network.timeout()), spec_.patience},
             [this](const LinkError& failure) {
               tell_others(farewell(fmt::format("{}\n{}", failure.peer(), failure.cause())));
             }),
      has_left_(spec_.members.size()),
      on_stop_(stop_, [this] { watch_.note_failure({watch_.name(spec_.rank), "was stopped"}); }) {
  host_ = std::make_unique<TcpCollectives>(spec_.rank, link_up(), watch_);
  join_devices();
}

ProcessGroup::~ProcessGroup() {
  arrivals_.close();
  device_.reset();
  tell_others(farewell());
}

bool ProcessGroup::dials(int other) const {
  const Address& own = spec_.members[spec_.rank];
  const Address& theirs = spec_.members[other];
  return spec_.rank > other ? can_call(own, theirs) : !can_call(theirs, own);
}

std::map<int, Channel> ProcessGroup::link_up() {
  const auto label = [&](int caller) { return fmt::format("{}/{}", spec_.id, caller); };
  std::map<int, std::pair<std::future<Connection>, std::future<Channel>>> calls;
  for (int other = 0; other < std::ssize(spec_.members); ++other) {
    if (other == spec_.rank || !dials(other)) continue;
    calls[other] = {network_.dial(spec_.members[other], label(spec_.rank), stop_),
                    network_.dial_channel(spec_.members[other], label(spec_.rank), stop_)};
  }
  std::map<int, Channel> channels;
  const auto add = [&](int other, Connection connection, Channel channel) {
    connection.name_peer(watch_.name(other));
    if (spec_.silence) connection.set_timeout(*spec_.silence);
    connection.subscribe(std::bind_front(&ProcessGroup::hear, this, other));
    connections_.emplace(other, std::move(connection));
    channels.emplace(other, std::move(channel));
  };
  for (auto& [other, call] : calls) add(other, call.first.get(), call.second.get());

  // Longer than a dial may take, so that the caller, who knows why it failed, reports first.
  const Seconds patience = 2 * network_.timeout();
  for (int other = 0; other < std::ssize(spec_.members); ++other) {
    if (other == spec_.rank || calls.contains(other)) continue;
    auto connection = listener_.claim(label(other), patience, stop_);
    auto channel =
        connection ? listener_.claim_channel(label(other), patience, stop_) : std::nullopt;
    if (!channel)
      throw LinkError(watch_.name(other), "did not join within " + format_duration(patience));
    add(other, std::move(*connection), std::move(*channel));
  }
  return channels;
}

void ProcessGroup::hear(int from, Arrival arrival) {
  auto* frame = std::get_if<Frame>(&arrival);
  if (frame != nullptr && frame->kind != frame_kind::farewell)
    return arrivals_.deliver(std::move(*frame));
  if (has_left_[from].exchange(true)) return;
  const bool in_good_order = frame != nullptr && frame->payload.empty();
  const LinkError why = [&] {
    if (in_good_order) return LinkError(watch_.name(from), "has left the group");
    return frame != nullptr ? failure_in(*frame) : std::get<LinkError>(arrival);
  }();
  in_good_order ? watch_.note_departure(from) : watch_.note_failure(why);
  std::call_once(ended_, [&] {
    arrivals_.name_peer(std::string(why.peer()));
    arrivals_.fail(why.cause());
  });
}

void ProcessGroup::send_to_others(const Frame& frame) {
  for (auto& [other, connection] : connections_) connection.send(frame);
}

void ProcessGroup::tell_others(const Frame& frame) noexcept {
  for (auto& [other, connection] : connections_) {
    try {
      connection.send(frame);
    } catch (const std::exception&) {
      continue;  // it is gone, and needs no telling
    }
  }
}

void ProcessGroup::join_devices() {
  struct Record {
    std::array<char, 64> gpu;
    std::array<char, 64> machine;
    bool may_cross_machines;
  };
  const DeviceLibrary* library = network_.device_library();
  const std::optional<GpuOffer> offer = library != nullptr ? spec_.gpu : std::nullopt;
  const std::vector<Record> all =
      gather(*host_, offer ? Record{fixed(library->identity(offer->device)), fixed(offer->machine),
                                    offer->may_cross_machines}
                           : Record{});
  std::set gpus{fixed("")};
  bool crosses_machines = false;
  for (const Record& record : all) {
    if (!gpus.insert(record.gpu).second) return;
    crosses_machines |= record.machine != all.front().machine;
  }
  if (!offer || (crosses_machines && !std::ranges::all_of(all, &Record::may_cross_machines)))
    return;
  device_ = library->join(offer->device, *host_, watch_, offer->may_cross_machines);
}

std::unique_ptr<ProcessGroup> ProcessGroup::split(int colour, int key) {
  auto all = gather(*host_, std::array{colour, key, spec_.rank});
  GroupSpec part = spec_;
  part.id = fmt::format("{}.{}.{}", spec_.id, splits_++, colour);
  if (colour < 0) return nullptr;
  part.members.clear();
  std::ranges::sort(all);
  for (const auto& [its_colour, its_key, rank] : all) {
    if (its_colour != colour) continue;
    if (rank == spec_.rank) part.rank = static_cast<int>(part.members.size());
    part.members.push_back(spec_.members.at(rank));
  }
  return std::make_unique<ProcessGroup>(network_, listener_, std::move(part), stop_);
}

}  // namespace baton
