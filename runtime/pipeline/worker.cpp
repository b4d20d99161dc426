#include "runtime/pipeline/worker.hpp"

#include <list>

#include "base/random_id.hpp"
#include "base/user_dirs.hpp"
#include "runtime/pipeline/worker_session.hpp"

namespace baton {
namespace {

constexpr std::size_t max_sessions = 64;

WorkerOptions with_defaults(WorkerOptions options) {
  if (options.cache_dir.empty()) options.cache_dir = cache_dir();
  return options;
}

}  // namespace

Worker::Worker(Network& network, const Address& listen, WorkerOptions options)
    : options_(with_defaults(std::move(options))),
      listener_(
          network, listen,
          {[this](Connection client) { clients_.push(std::move(client)); },
           [this](const LinkError& why) { options_.log(fmt::format("refused {}", why.what())); }}),
      context_{
          network,
          options_,
          random_id(),
          {},
          {network,
           [this](const std::stop_token& stop) { return context_.stage.call_coordinator(stop); },
           options_.log},
          {network, listener_, options_.make_block, options_.rpc_driver, options_.log}},
      doorkeeper_([this] { admit_clients(); }) {}

Worker::~Worker() { clients_.push(std::nullopt); }

void Worker::admit_clients() {
  std::list<WorkerSession> sessions;
  for (ClientId id = 1; auto client = clients_.pop(); ++id) {
    sessions.remove_if([](const WorkerSession& session) { return session.has_ended(); });
    if (sessions.size() < max_sessions) {
      sessions.emplace_back(context_, id, std::move(*client));
    } else {
      options_.log(fmt::format("refused {}: {} clients already", client->peer(), max_sessions));
    }
  }
}

}  // namespace baton
