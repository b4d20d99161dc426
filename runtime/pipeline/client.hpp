#pragma once

#include <atomic>
#include <memory>
#include <stop_token>

#include "base/blocking_queue.hpp"
#include "runtime/pipeline/open_models.hpp"
#include "runtime/pipeline/stage_host.hpp"
#include "transport/connection.hpp"

namespace baton {

// A key holder that has called a worker. Any thread may use it.
struct Client {
  ClientId id;
  Connection connection;
  BlockingQueue<std::optional<Frame>> requests;  // all but orders; an empty one ends the session
  std::stop_source gone;
  std::atomic<bool> has_petitioned = false;

  // Does nothing once the connection has failed.
  void tell(const Message& message, std::uint32_t epoch = 0) {
    const Frame frame = encode(message, epoch);
    try {
      connection.send(frame);
    } catch (const LinkError&) {
      return;  // the loss arrives by itself
    }
  }

  void end_session() {
    gone.request_stop();
    requests.push(std::nullopt);
  }
};

}  // namespace baton
