#pragma once

#include <deque>

#include "runtime/pipeline/recovery.hpp"

namespace baton {

// Where retirements are made to last. Either function may be empty, or throw.
struct RetiredList {
  std::function<std::vector<Address>()> read;
  std::function<void(const std::vector<Address>&)> write;
};

// Answers `baton status` and `baton retire`, whose requests come through the workers.
class Petitions {
 public:
  Petitions(Outbox& out, const Cluster& cluster, Recovery& recovery, RetiredList list)
      : out_(out), cluster_(cluster), recovery_(recovery), list_(std::move(list)) {}

  void take(std::size_t via, const Petition& petition);
  void remember(const Note& note);  // the last few are part of the status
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
  void follow_list();
  Answer status() const;
  Answer plan_now() const;

  Outbox& out_;
  const Cluster& cluster_;
  Recovery& recovery_;
  RetiredList list_;
  Instant next_reading_;
  std::vector<Waiting> waiting_;
  std::deque<std::pair<Instant, std::string>> events_;  // the latest first
};

}  // namespace baton
