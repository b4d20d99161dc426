#pragma once

#include "runtime/pipeline/worker.hpp"

namespace baton {

// One client's requests to a worker, answered on a thread of their own whatever the stage is doing.
// A request that fails is reported, and ends the session.
class WorkerSession {
 public:
  WorkerSession(WorkerContext& worker, ClientId id, Connection connection);
  ~WorkerSession() { client_->end_session(); }

  bool has_ended() const { return ended_; }

 private:
  void serve();
  void handle(Frame frame);
  Welcome welcome() const;
  ModelOpened open_model(const OpenModel& request);
  ModelOpened open_cached(const ModelIndex& model);
  NodeCaps probe(const Probe& request) const;

  WorkerContext& worker_;
  std::shared_ptr<Client> client_;
  OpenedModel model_;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace baton
