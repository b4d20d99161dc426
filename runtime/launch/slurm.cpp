#include "runtime/launch/slurm.hpp"

#include "base/text.hpp"
#include "runtime/launch/discovery.hpp"
#include "runtime/pipeline/local_worker.hpp"

namespace baton {
namespace {

constexpr Seconds slurm_timeout{120};
constexpr int first_job_port = 20'000;  // below those that Linux gives out by itself
constexpr int job_ports = 10'000;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

bool is_in_slurm_job() { return !variable("SLURM_JOB_NODELIST").empty(); }

void add_slurm_nodes(Cluster& cluster) {
  const std::uint64_t job = parse_number<std::uint64_t>(variable("SLURM_JOB_ID")).value_or(0);
  const std::uint16_t port = cluster.discovery.port.value_or(first_job_port + job % job_ports);
  const std::string hosts = output_of({"scontrol", "show", "hostnames"}, slurm_timeout);
  for (const std::string_view host : split(trim(hosts), '\n'))
    add_discovered(cluster, Address::parse(fmt::format("{}:{}", host, port)));
}

std::unique_ptr<Subprocess> start_slurm_workers(const std::filesystem::path& program,
                                                const Cluster& cluster, const ClusterKey& key) {
  const std::size_t hosts = cluster.nodes.size();
  const Address listen{"0.0.0.0", cluster.nodes.at(0).address.port};
  // The loss of one worker, or of its host, must not end the others.
  auto step = std::make_unique<Subprocess>(std::vector<std::string>{
      "srun", fmt::format("--nodes={}", hosts), fmt::format("--ntasks={}", hosts),
      "--ntasks-per-node=1", "--whole", "--overlap", "--cpu-bind=none", "--input=all", "--no-kill",
      "--kill-on-bad-exit=0", "--wait=0", program, "worker", "--listen", listen.text(),
      "--attached", "--key-from-stdin"});
  step->write(key.text() + '\n');
  const Instant deadline = after(slurm_timeout);
  for (std::size_t listening = 0; listening < hosts;) {
    if (const auto line = step->read_line(deadline)) {
      listening += line->contains(listening_prefix) ? 1 : 0;
      continue;
    }
    throw Error("srun started {} of {} workers: {:.300}", listening, hosts,
                split(trim(step->errors()), '\n').front());
  }
  return step;
}

}  // namespace baton
