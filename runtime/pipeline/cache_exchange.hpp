#pragma once

#include <functional>
#include <map>
#include <set>

#include "runtime/pipeline/cache_store.hpp"
#include "runtime/pipeline/stage_runner.hpp"

namespace baton {

// A worker's side of every cache transfer. It never waits: a sender has a window of bytes on each
// link, and a receiver that falls behind only leaves the rest in the sender's own cache.
class CacheExchange {
 public:
  struct Hooks {
    std::function<StageRunner*(Ticket block)> find;  // null unless it is loaded
    std::function<void(Ticket link, const Message&)> send;
    std::function<void(Ticket move)> done;
    // Null unless the link joins two GPUs. A failure to post is heard later, as the link's loss.
    std::function<DeviceCollectives*(Ticket link)> device = [](Ticket) { return nullptr; };
  };

  explicit CacheExchange(Hooks hooks) : hooks_(std::move(hooks)) {}

  // Half is for the store and half for each link's window.
  void set_spare_bytes(Bytes spare);

  void order(const MoveCache& move);       // from the coordinator
  void serve_pull(const MoveCache& move);  // from the receiver

  // Throws Error to refuse it.
  void receive(Ticket link, CachePiece piece);
  void receive(Ticket link, CacheFence fence);

  // The block's cache has changed from this position on.
  void note_change(Ticket block, int slot, int position);

  // Sends what the windows allow.
  void pump();

  // Holds these slots of a block that is about to go.
  void park(Ticket block, std::span<const int> slots);

  // Gives a block that has just loaded what came for it meanwhile. Returns the links whose pieces
  // it refused.
  std::set<Ticket> fill(Ticket block);

  void close(Ticket link) { feeds_.erase(link); }
  CacheStore& store() { return store_; }

 private:
  struct Feed {
    MoveCache move;
    std::map<int, CacheCursor> sent;  // by slot, what the receiver has or will get
    Bytes sent_bytes = 0;
    Bytes fenced_bytes = 0;
    Bytes passed_bytes = 0;
    std::vector<Ticket> unfenced_moves;
    std::map<int, Ticket> ending;  // by slot
  };

  void feed(const MoveCache& move);
  void pump(Feed& feed);
  bool pump(Feed& feed, int slot, CacheCursor& sent);
  void post(const CachePiece& piece, Ticket link) const;
  void collect(Ticket link, const Regions& regions) const;
  void fence(Feed& feed, Ticket move);
  std::optional<CachePiece> next_piece(const MoveCache& move, int slot, const CacheCursor& at);

  Hooks hooks_;
  Bytes window_bytes_ = 0;
  CacheStore store_;
  std::map<Ticket, Feed> feeds_;  // by link
  std::set<Ticket> pulls_;        // that this worker has asked for
  std::set<Ticket> pushes_;       // that the coordinator waits for
};

}  // namespace baton
