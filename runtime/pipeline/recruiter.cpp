#include "runtime/pipeline/recruiter.hpp"

#include "base/pause.hpp"

namespace baton {
namespace {

constexpr Seconds absent_retry_delay{0.5};
constexpr Seconds unfit_retry_delay{5};  // for one that answers, but has another key or model

bool is_same_machine(const Welcome& a, const Welcome& b) {
  return std::tie(a.host, a.build, a.cpus, a.threads) ==
         std::tie(b.host, b.build, b.cpus, b.threads);
}

}  // namespace

Recruiter::Recruiter(Fleet& fleet, ClusterProbeOptions probing,
                     std::optional<std::vector<Kernel>> kernels)
    : fleet_(fleet),
      probing_{.cache_file = std::move(probing.cache_file), .duration = probing.duration},
      kernels_(std::move(kernels)) {
  for (const std::size_t node : fleet.nodes())
    known_[node] = {fleet.welcome(node), fleet.threads(node), fleet.started(node)};
}

Recruiter::Recruit Recruiter::approach(std::size_t node, const std::optional<Known>& known,
                                       const std::stop_token& stop) const {
  Cluster everyone = fleet_.cluster();
  everyone.nodes[node].retired = false;
  Cluster alone = everyone;
  for (std::size_t other = 0; other < alone.nodes.size(); ++other)
    alone.nodes[other].retired = other != node;

  FleetOptions options{.stop = stop};
  if (!known || known->is_ours) options.worker_program = fleet_.options().worker_program;
  Fleet visit(fleet_.network(), alone, options);
  if (fleet_.model()) visit.open_model(*fleet_.model());
  Recruit recruit{node, {}, known ? known->threads : visit.threads(node)};
  if (kernels_ && !(known && is_same_machine(known->welcome, visit.welcome(node)))) {
    Fleet all(fleet_.network(), everyone, {.tolerates_absence = true, .stop = stop});
    if (all.absences().contains(node)) throw Unreachable(all.name(node), "left while measured");
    recruit.threads = all.threads(node);
    recruit.measured = ClusterProbe(all, probing_, fleet_.model() ? fleet_.model()->file() : "")
                           .measure_one(node, *kernels_);
  }
  recruit.member = visit.remove(node);
  return recruit;
}

void Recruiter::seek(std::size_t node, Seconds delay, std::unique_ptr<LocalWorker> process) {
  give_up(node);
  const auto known = known_.contains(node) ? std::optional(known_.at(node)) : std::nullopt;
  Search& search = searches_.emplace_back(node);
  search.thread = std::jthread(
      [=, this, &search, process = std::move(process)](const std::stop_token& stop) mutable {
        for (std::string trouble; pause_for(delay, stop);) {
          try {
            Recruit recruit = approach(node, known, stop);
            if (!recruit.member.process) recruit.member.process = std::move(process);
            found_.push({stop, std::move(recruit)});
            fleet_.wake();
            break;
          } catch (const Unreachable&) {
            delay = absent_retry_delay;
          } catch (const std::exception& error) {
            delay = unfit_retry_delay;
            if (!stop.stop_requested() && std::exchange(trouble, error.what()) != error.what())
              fleet_.options().log(trouble);
          }
        }
        process.reset();
        search.ended = true;
      });
}

void Recruiter::give_up(std::size_t node) {
  for (Search& search : searches_) {
    if (search.node == node) search.thread.request_stop();
  }
  searches_.remove_if([](const Search& search) {
    return search.ended && search.thread.get_stop_token().stop_requested();
  });
}

std::optional<Recruiter::Recruit> Recruiter::take() {
  while (auto found = found_.try_pop()) {
    auto& [stop, recruit] = *found;
    if (stop.stop_requested()) continue;
    known_[recruit.node] = {recruit.member.welcome, recruit.threads,
                            recruit.member.process != nullptr};
    return std::move(recruit);
  }
  return std::nullopt;
}

}  // namespace baton
