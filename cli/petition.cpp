#include "cli/petition.hpp"

#include <list>

#include "cli/console.hpp"
#include "cli/setup.hpp"

namespace baton::cli {
namespace {

// The coordinator bounds every step of a retirement, and a silent connection fails by itself.
constexpr Seconds retirement_patience{24 * 3600};
constexpr Seconds look_interval{0.005};

}  // namespace

Answer ask_through(Connection& worker, const Petition& petition, Seconds patience) {
  const Progress progress = progress_line();
  worker.send(encode(petition));
  for (;;) {
    const Frame frame = worker.receive(patience);
    if (!holds<Answer>(frame)) throw LinkError(worker.peer(), "answered out of turn");
    Answer answer = std::get<Answer>(decode(frame));
    if (answer.outcome != Answer::Outcome::working) return answer;
    answer.total > 0 ? progress(answer.text, answer.done, answer.total) : say(answer.text);
  }
}

// Workers are tried as they answer, so that one that is down holds nothing up. A petition may be
// repeated, so the loss of the worker that carries it does no harm.
std::optional<Answer> ask_coordinator(const Cluster& cluster, const Petition& petition) {
  Network network(key_for(cluster));
  std::stop_source answered;
  std::list<std::future<Connection>> calls;
  for (const Node& node : cluster.nodes) {
    if (!node.assumed) calls.push_back(network.dial(node.address, {}, answered.get_token()));
  }
  bool was_let_in = false;
  std::optional<LinkError> refusal;
  while (!calls.empty()) {
    std::future<Connection> call = std::move(calls.front());
    calls.pop_front();
    if (call.wait_for(look_interval) != std::future_status::ready) {
      calls.push_back(std::move(call));
      continue;
    }
    try {
      Connection worker = call.get();
      was_let_in = true;
      Answer answer = ask_through(worker, petition, retirement_patience);
      if (answer.outcome == Answer::Outcome::no_coordinator) continue;
      answered.request_stop();
      return answer;
    } catch (const Unreachable&) {
      continue;
    } catch (const LinkError& error) {
      refusal = error;
    }
  }
  if (refusal && !was_let_in) throw LinkError(*refusal);
  return std::nullopt;
}

}  // namespace baton::cli
