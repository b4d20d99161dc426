#pragma once

#include "runtime/pipeline/recovery.hpp"

namespace baton {

// Answers `baton status` and `baton retire`, whose requests come through the workers.
class Petitions {
 public:
  // Makes the whole list of retired nodes last. If it throws, the petition is refused.
  using Keep = std::function<void(const std::vector<Address>& retired)>;

  Petitions(Outbox& out, const Cluster& cluster, Recovery& recovery, Keep keep)
      : out_(out), cluster_(cluster), recovery_(recovery), keep_(std::move(keep)) {}

  void take(std::size_t via, const Petition& petition);
  void tell_loading(std::size_t node, const Heartbeat& heartbeat);

  // Tells those who wait what is being done, or how it has ended.
  void advance();

 private:
  struct Asker {
    std::size_t via;
    std::uint64_t id;
  };
  struct Waiting {
    Asker asker;
    std::size_t node;
    std::string_view told;
  };

  void answer(const Asker& asker, Answer answer);
  void retire(const Asker& asker, std::size_t node);
  void undo(const Asker& asker, std::size_t node);
  void keep(std::size_t node, bool retired) const;
  Answer status() const;
  Answer plan_now() const;

  Outbox& out_;
  const Cluster& cluster_;
  Recovery& recovery_;
  Keep keep_;
  std::vector<Waiting> waiting_;
};

}  // namespace baton
