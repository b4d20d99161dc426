#include "runtime/weights/weight_fetch.hpp"

#include <deque>
#include <thread>

#include "runtime/pipeline/messages.hpp"

namespace baton {
namespace {

// Enough in flight to fill a fast link, and little enough that a slow peer does not keep the last
// pieces for long. A piece that is only checked counts for a sixteenth.
constexpr int window = 6 * 16;
constexpr Seconds coordinator_patience{600};
constexpr Seconds peer_patience{30};

class Fetch {
 public:
  Fetch(const TensorSource& source, CachedModel& cache, WeightSupply& supply,
        std::string fingerprint, const TensorDemand& demand)
      : source_(source),
        cache_(cache),
        supply_(supply),
        fingerprint_(std::move(fingerprint)),
        demand_(demand) {}

  void run();

 private:
  struct Piece {
    Piece(const TensorInfo* of, Bytes at, bool is_held)
        : tensor(of), offset(at), is_taken(is_held) {}

    Bytes size() const { return piece_size(*tensor, offset); }

    const TensorInfo* tensor;
    Bytes offset;
    std::atomic<bool> is_taken;  // it is in the cache, or someone has been asked for it
    std::uint64_t hash = 0;      // of what is in the cache, once known
    bool is_confirmed = false;
  };
  enum class From { peer, coordinator };

  void exchange(Connection& with, From from, const std::function<bool(Piece&)>& wants,
                const std::function<void()>& report);
  void store(Piece& piece, const WeightPiece& answer, From from, const Connection& sender);
  void take_from_peer(const Address& peer, const std::stop_token& enough);
  void fill_holes(Connection& coordinator, const std::vector<Address>& peers, Bytes missing);
  void confirm(Connection& coordinator);

  const TensorSource& source_;
  CachedModel& cache_;
  WeightSupply& supply_;
  std::string fingerprint_;
  const TensorDemand& demand_;
  std::deque<Piece> pieces_;
  std::atomic<Bytes> received_ = 0;
  Bytes confirmed_ = 0;
};

void Fetch::store(Piece& piece, const WeightPiece& answer, From from, const Connection& sender) {
  if (from == From::peer && answer.hash == 0) {
    piece.is_taken = false;
    return;
  }
  if (answer.hash == 0 || answer.hash != piece.hash) {
    if (answer.bytes.size() != piece.size() || piece_hash(answer.bytes) != answer.hash)
      throw LinkError(sender.peer(), "sent a damaged piece of " + piece.tensor->name);
    cache_.write(*piece.tensor, piece.offset, answer.bytes);
    piece.hash = answer.hash;
    received_ += piece.size();
    supply_.received_bytes += piece.size();
  }
  if (from == From::peer) return;
  piece.is_confirmed = true;
  confirmed_ += piece.size();
}

// One pass over the pieces.
void Fetch::exchange(Connection& with, From from, const std::function<bool(Piece&)>& wants,
                     const std::function<void()>& report) {
  const std::stop_callback on_stop(demand_.stop, [&] { with.close(); });
  const auto cost = [](const Piece& piece) { return piece.hash != 0 ? 1 : 16; };
  std::deque<Piece*> asked;
  const TensorInfo* lacked = nullptr;
  int in_flight = 0;
  for (auto next = pieces_.begin(); next != pieces_.end() || !asked.empty();) {
    if (next != pieces_.end() && in_flight < window) {
      Piece& piece = *next++;
      if (piece.tensor == lacked || !wants(piece)) continue;
      with.send(encode(AskWeights{fingerprint_, piece.tensor->name, piece.offset, piece.hash}));
      in_flight += cost(*asked.emplace_back(&piece));
      continue;
    }
    Piece& piece = *asked.front();
    asked.pop_front();
    in_flight -= cost(piece);
    const auto answer =
        receive<WeightPiece>(with, from == From::peer ? peer_patience : coordinator_patience);
    if (answer.hash == 0) lacked = piece.tensor;
    store(piece, answer, from, with);
    report();
  }
}

void Fetch::take_from_peer(const Address& peer, const std::stop_token& enough) try {
  Connection connection = supply_.network.dial(peer, {}, enough).get();
  const auto wants = [&](Piece& piece) {
    return !enough.stop_requested() && !piece.is_taken.exchange(true);
  };
  exchange(connection, From::peer, wants, [] {});
} catch (const std::exception&) {
  return;  // what it has left undone is asked of the coordinator
}

void Fetch::fill_holes(Connection& coordinator, const std::vector<Address>& peers, Bytes missing) {
  std::vector<std::jthread> helpers;
  helpers.reserve(peers.size());
  for (const Address& peer : peers)
    helpers.emplace_back([&](const std::stop_token& enough) { take_from_peer(peer, enough); });
  exchange(
      coordinator, From::coordinator, [](Piece& piece) { return !piece.is_taken.exchange(true); },
      [&] { demand_.report(receiving_weights, received_, missing); });
}

void Fetch::confirm(Connection& coordinator) {
  Bytes total = 0;
  for (const Piece& piece : pieces_) total += piece.size();
  std::vector<std::byte> held;
  const auto wants = [&](Piece& piece) {
    if (piece.hash == 0 && source_.holds(*piece.tensor, piece.offset)) {
      held.resize(piece.size());
      source_.read(*piece.tensor, piece.offset, held);
      piece.hash = piece_hash(held);
    }
    return !piece.is_confirmed;
  };
  exchange(coordinator, From::coordinator, wants,
           [&] { demand_.report("checking weights", confirmed_, total); });
}

void Fetch::run() {
  const Instant start = Clock::now();
  Bytes missing = 0;
  for (const TensorInfo* tensor : demand_.tensors) {
    for (Bytes offset = 0; offset < tensor->bytes(); offset += weight_piece_bytes) {
      if (demand_.filter && !demand_.filter(*tensor, offset, piece_size(*tensor, offset))) continue;
      const Piece& piece = pieces_.emplace_back(tensor, offset, source_.holds(*tensor, offset));
      if (!piece.is_taken) missing += piece.size();
    }
  }
  cache_.make_room(demand_, missing);
  Connection coordinator = supply_.call_coordinator(demand_.stop);
  coordinator.name_peer("the coordinator");
  const auto [peers] = receive<Suppliers>(coordinator, coordinator_patience);
  if (missing > 0) fill_holes(coordinator, peers, missing);
  confirm(coordinator);
  if (!demand_.pager.expired()) cache_.leave_page_cache();
  if (received_ == 0) return;
  const Seconds spent = Clock::now() - start;
  supply_.receiving_seconds += spent.count();
  supply_.log(
      fmt::format("received {} of weights in {}", format_bytes(received_), format_duration(spent)));
}

}  // namespace

std::shared_ptr<const TensorSource> cached_source(const std::filesystem::path& cache_dir,
                                                  const ModelIndex& model, WeightSupply& supply) {
  const auto cache = std::make_shared<CachedModel>(cache_dir, model);
  return std::make_shared<TensorSource>(
      cache->index(), [cache, &supply, fingerprint = model.fingerprint](
                          const TensorSource& source, const TensorDemand& demand) {
        Fetch(source, *cache, supply, fingerprint, demand).run();
      });
}

}  // namespace baton
