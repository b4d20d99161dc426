#pragma once

// The clients of a rig's server.

#include <atomic>
#include <future>
#include <thread>

#include "tests/recovery/rig.hpp"

namespace baton::testing {

struct Reply {
  int status = 0;
  std::string text;
  std::string error;  // a stream's comes after its status
};

Reply health(const Address& api);
double metric(const Address& api, const std::string& name);

enum class Delivery { whole, streamed };

Reply complete(const Address& api, const Job& job, Delivery delivery = Delivery::whole);

// Returns once the request runs.
std::future<Reply> submit(const Address& api, const Job& job,
                          Delivery delivery = Delivery::streamed);

// Requires the text of an undisturbed run.
void require_whole(const Reply& reply, const Job& job);

// Clients that each stream their job again and again, so that whatever happens is mid-reply.
class Traffic {
 public:
  // Returns once all have tokens.
  explicit Traffic(const Rig& rig, int clients = 2);

  // Waits until every client has had more tokens.
  void flow() const;

  // Lets the present replies end, and requires all to have been whole.
  void finish();

 private:
  struct Client {
    const Job& job;
    std::atomic<int> chunks = 0;
    std::atomic<bool> has_ended = false;
    std::vector<Reply> replies;
    std::jthread thread;
  };

  std::list<Client> clients_;
};

}  // namespace baton::testing
