#include "runtime/launch/discovery.hpp"

#include "base/each_at_once.hpp"
#include "runtime/launch/ssh.hpp"
#include "runtime/pipeline/link_meter.hpp"
#include "runtime/pipeline/messages.hpp"

namespace baton {
namespace {

constexpr std::size_t knocks_at_once = 256;

// A near tie must not change a node's address from one command to the next.
constexpr double clearly_faster = 1.5;

struct Caller {
  Address address;
  std::uint64_t worker = 0;  // 0 if none answered
  std::string trouble;
};

void greet(Network& network, Caller& caller) try {
  Connection connection = network.dial(caller.address).get();
  connection.send(encode(Hello{}));
  caller.worker = receive<Welcome>(connection, network.timeout()).worker;
} catch (const LinkError& error) {
  caller.trouble = error.cause();
}

std::vector<Address> batons_in_subnet(const Discovery& discovery, Network& network) {
  const auto hosts = discovery.subnet ? discovery.subnet->hosts() : std::vector<std::string>();
  std::vector<Address> found;
  for (std::size_t first = 0; first < hosts.size(); first += knocks_at_once) {
    std::vector<std::pair<Address, std::future<bool>>> knocks;
    for (std::size_t i = first; i < std::min(hosts.size(), first + knocks_at_once); ++i) {
      const Address address{hosts[i], discovery.port.value_or(default_port)};
      knocks.emplace_back(address, network.knock(address, discovery.timeout));
    }
    for (auto& [address, is_baton] : knocks) {
      if (is_baton.get()) found.push_back(address);
    }
  }
  return found;
}

// Of a step of some hundred tokens.
double seconds_over(Network& network, const Address& address) {
  const LinkCaps link = measure_link(network, address);
  return 0.002 + link.delay_seconds + megabyte / std::max(link.bytes_per_second, 1.0);
}

void merge(Cluster& cluster, Network& network, Node& kept, const Node& twin) {
  kept.aliases.push_back(twin.address);
  if (kept.ssh.empty()) kept.ssh = twin.ssh;
  if (seconds_over(network, kept.address) < clearly_faster * seconds_over(network, twin.address))
    return;
  for (Node& other : cluster.nodes) {
    if (other.standby_for == kept.address) other.standby_for = twin.address;
  }
  std::swap(kept.address, kept.aliases.back());
}

}  // namespace

Node& add_discovered(Cluster& cluster, const Address& address) {
  const auto known = std::ranges::find(cluster.nodes, address, &Node::address);
  if (known != cluster.nodes.end()) return *known;
  Node& node = cluster.nodes.emplace_back(cluster.discovery.pattern);
  node.address = address;
  node.is_discovered = true;
  return node;
}

void add_ssh_hosts(Cluster& cluster, const ReportHost& report) {
  for (const std::string& host : cluster.discovery.ssh_hosts) {
    if (std::ranges::contains(cluster.nodes, host, &Node::ssh)) continue;
    try {
      Node& node = add_discovered(
          cluster, address_of_ssh_host(host, cluster.discovery.port.value_or(default_port)));
      if (!node.ssh.empty())
        throw Error("its address, {}, is that of {}", node.address.text(), node.ssh);
      node.ssh = host;
    } catch (const Error& error) {
      report(host, error.what());
    }
  }
}

void find_workers(Cluster& cluster, Network& network, const ReportHost& report) {
  for (const Address& address : batons_in_subnet(cluster.discovery, network))
    add_discovered(cluster, address);
  if (std::ranges::none_of(cluster.nodes, &Node::is_discovered)) return;
  std::vector<Caller> callers;
  for (const Node& node : cluster.nodes) {
    if (!node.assumed) callers.push_back({node.address});
  }
  each_at_once(callers, [&](Caller& caller) { greet(network, caller); });

  std::map<std::uint64_t, std::size_t> nodes;  // by worker; the listed come first
  for (const auto& [address, worker, trouble] : callers) {
    const std::size_t place = cluster.index_of(address);
    const Node& node = cluster.nodes[place];
    const bool is_new = worker != 0 && nodes.emplace(worker, place).second;
    // Whoever uses a node that the user has named says what is wrong with it.
    if (is_new || !node.is_discovered || (worker == 0 && !node.ssh.empty())) continue;
    worker != 0 ? merge(cluster, network, cluster.nodes[nodes.at(worker)], node)
                : report(address.text(), trouble);
    cluster.nodes.erase(cluster.nodes.begin() + static_cast<std::ptrdiff_t>(place));
  }
}

}  // namespace baton
