#pragma once

#include <map>
#include <string>
#include <vector>

#include "planner/cluster.hpp"
#include "planner/relief.hpp"
#include "runtime/pipeline/watchdog.hpp"

namespace baton {

// Who is there, and how far each node and link is trusted. One that keeps failing must stay well
// for longer each time before it is given work that others could do.
class Roster {
 public:
  struct Record {
    int losses = 0;  // with less than an hour between them
    Instant last_loss;

    void add_loss(Instant now);
    Seconds probation() const;
  };
  struct Member {
    bool present = false;  // connected and claimed
    bool leaving = false;  // its worker has been asked to stop
    bool retired = false;
    bool latecomer = false;  // it has returned or joined
    int threads = 1;
    std::string trouble;  // why it is absent
    Instant arrived;
    Record record;
    Watchdog watchdog;
  };

  // Each admits the nodes and links of those before it.
  enum class Standing {
    trusted,    // past any probation
    sound,      // staying, over links that have not failed lately
    staying,    // present, over links that are not known to be cut
    departing,  // leaving or retired too
  };

  explicit Roster(const Cluster& cluster);

  std::size_t size() const { return members_.size(); }
  Member& operator[](std::size_t node) { return members_.at(node); }
  const Member& operator[](std::size_t node) const { return members_.at(node); }

  // A link that could not even be made is cut.
  void note_link_loss(std::size_t a, std::size_t b, bool cut, std::string trouble, Instant now);

  // Lets links that were cut be tried again. False if there was none.
  bool mend_links();
  void mend_links_past_probation(Instant now);

  Availability availability(Standing standing, Instant now) const;

  // Every absence and cut, naming the nodes, the latest first.
  std::string troubles() const;

 private:
  struct Pair {
    Record record;
    std::string cut;  // why; empty if it is not
  };

  std::vector<Member> members_;
  std::map<std::pair<std::size_t, std::size_t>, Pair> pairs_;
};

}  // namespace baton
