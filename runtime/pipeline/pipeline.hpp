#pragma once

#include "runtime/pipeline/coordinator.hpp"
#include "runtime/pipeline/recruiter.hpp"

namespace baton {

using PipelineEvent = std::variant<Generated, LogitsRow, Failed>;

struct PipelineOptions {
  // Lets the survivors of a failure plan again. Without it, only the plan's standbys take over.
  std::optional<Succession> succession;
  ClusterProbeOptions probing;  // for nodes that join
  RetiredList retired;
};

// A Coordinator on real connections. It feeds steps to the first stage, takes tokens from the last,
// and carries requests through the loss of nodes, but only while it is being polled. Not
// thread-safe.
class Pipeline {
 public:
  // Returns once every stage is loaded, and throws if the plan cannot be made to run. `fleet` is
  // given up to this one pipeline.
  Pipeline(Fleet& fleet, const Plan& plan, const Workload& workload, PipelineOptions options = {});

  Scheduler& scheduler() { return coordinator_.scheduler(); }
  const Recovery& recovery() const { return coordinator_.recovery(); }

  // Keeps the stages fed and waits for what they produce. Nothing once all requests have finished.
  // Throws Error where poll() would give Failed.
  std::optional<PipelineEvent> next();

  // One round of next(), which also waits while there is no request. Nothing if the round brought
  // no event, or wake() cut it short.
  std::optional<PipelineEvent> poll();

  // Any thread may call these three.
  void wake() { fleet_.wake(); }
  Network& network() const { return fleet_.network(); }
  const Cluster& cluster() const { return fleet_.cluster(); }

  // What each stage has spent computing, in layer order.
  const std::vector<Seconds>& stage_busy() const { return coordinator_.stage_busy(); }

  // Runs one request, on a pipeline that has no other, and gives its reply.
  std::vector<Token> generate(Request request);

 private:
  void start();
  void hear(NodeEvent event);
  void claim_recruits();
  void hear_from_recruit(std::size_t node, const NodeEvent& event);
  void act();
  void drop(const Drop& order);

  Fleet& fleet_;
  Recruiter recruiter_;
  Coordinator coordinator_;
  std::map<std::size_t, Arrived> claiming_;
  std::map<std::size_t, NodeCaps> unreported_;  // measurements of recruits whose claim failed
  std::deque<PipelineEvent> undelivered_;
};

}  // namespace baton
