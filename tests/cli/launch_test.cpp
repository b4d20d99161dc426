#include <nlohmann/json.hpp>

#include <csignal>

#include "runtime/launch/local_gpus.hpp"
#include "tests/cli/program.hpp"
#include "tests/support/seeded_file.hpp"
#include "transport/cluster_key.hpp"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

// Stands in for ssh. A host is a folder, which is its home and may have programs of its own.
constexpr std::string_view fake_ssh = R"sh(#!/bin/sh
echo "$@" >>ssh-arguments
first=$1
while [ "$1" != -- ]; do shift; done
if [ "$first" = -G ]; then echo "hostname $(cat "hosts/$2/address" || echo 127.0.0.99)" && exit; fi
cd "hosts/$2" 2>/dev/null || { echo "ssh: no route to $2" >&2 && exit 255; }
echo Welcome
exec env -i HOME="$PWD" PATH="$PWD/bin:/usr/bin:/bin" sh -c "$3"
)sh";

const std::string odd_host = "it's $(touch pwned) `a`; b";

struct SshUser : User {
  SshUser() { add_program("bin/ssh", fake_ssh); }
  ~SshUser() { CHECK_NOTHROW(run({"down"})); }

  void add_program(const std::string& name, std::string_view text) const {
    fs::permissions(dir().write(name, text), fs::perms::owner_all);
  }
  void add_host(const std::string& name, const std::string& address = "127.0.0.1") const {
    dir().write("hosts/" + name + "/address", address);
  }
  nlohmann::json nodes() const {
    return nlohmann::json::parse(run({"status", "--json"}).output).at("nodes");
  }
};

std::string ssh_key(const std::string& host) { return fmt::format("ssh = \"{}\"\n", host); }

}  // namespace

TEST_CASE("up copies baton and starts it, a run sends the layers, and down stops only those") {
  const SeededFile file({.layers = 2});
  const SshUser user;
  user.add_host(odd_host);
  user.add_host("own");
  const RunningWorker own(user);
  const Address far = free_addresses(1)[0];
  const std::string top =
      fmt::format("model = '{}'\nplacement.policy = 'manual'", file.path.string());
  const std::vector<std::string> run{"run", "--tokens", "1,2", "-n", "5"};
  user.write_cluster(top, {{own.address, "layers = '0:2'"}});
  const std::string expected = user.output_of(run);

  user.write_cluster(top, {{own.address, ssh_key("own") + "layers = '0:1'"},
                           {far, ssh_key(odd_host) + "layers = '1:2'\nckpt_dir = '~/none'"}});
  check_mentions(user.output_of({"up"}),
                 {far.text() + ": copied baton, and started", "not by `baton up`"});
  check_mentions(user.output_of({"up"}), {far.text() + ": already running\n"});
  CHECK(user.output_of(run) == expected);
  const fs::path home = user.dir() / "hosts" / odd_host;
  const std::vector<std::string> prune{"cache", "prune", "--cache-dir", home / ".cache/baton"};
  check_mentions(user.run(prune).errors, {"model.gguf stays"});
  check_mentions(user.output_of({"down"}),
                 {far.text() + ": stopped", own.address.text() + ": had no"});
  CHECK(std::ranges::count(user.nodes(), "unreachable", [](const auto& node) {
          return node.at("state").template get<std::string>();
        }) == 1);
  check_mentions(user.output_of(prune), {"removed model.gguf"});

  check_mentions(user.run({"plan"}).errors, {far.text() + ": started"});
  const std::string key =
      ClusterKey::load_or_create(user.dir() / "config/baton/cluster.key").text();
  for (const auto& entry : fs::recursive_directory_iterator(user.dir().path())) {
    CHECK(entry.path().filename() != "pwned");
    if (entry.is_regular_file() && entry.path().filename() != "cluster.key" &&
        entry.file_size() < 100'000)
      CHECK_FALSE(read_file(entry.path(), megabyte).contains(key));
  }
}

TEST_CASE("up says why it cannot start a node, and starts the others") {
  const SshUser user;
  user.add_host("good");
  user.add_host("foreign");
  user.add_program("hosts/foreign/bin/uname", "#!/bin/sh\necho Linux riscv64");
  const std::vector<Address> at = free_addresses(3);
  user.write_cluster(
      "", {{at[0], ssh_key("gone")}, {at[1], ssh_key("foreign")}, {at[2], ssh_key("good")}});
  const Subprocess::Exit exit = user.run({"up"});
  check_failed(exit, 1, {"2 of 3"});
  check_mentions(exit.errors, {"no route to gone", "it is Linux riscv64"});
  check_mentions(exit.output, {at[2].text() + ": copied baton, and started"});
}

TEST_CASE("init writes a file that loads, and never replaces one") {
  const SshUser user;
  user.add_host(odd_host, "127.0.0.2");
  const std::string port = std::to_string(free_addresses(1)[0].port);
  user.dir().write("a \"model\".gguf", "");
  check_failed(user.run({"init", "--model", "none.gguf"}), 2, {"none.gguf"});
  user.output_of({"init", "--port", port, "--model", "a \"model\".gguf", odd_host});
  CHECK(user.nodes().at(1).at("addr") == "127.0.0.2:" + port);
  check_failed(user.run({"init"}), 2, {"exists already"});
}

TEST_CASE("discovery adds hosts and key holders, each once, and reports those that fail") {
  const SshUser user;
  const User stranger;
  const std::uint16_t port = free_addresses(1)[0].port;
  const auto at = [&](int host) { return fmt::format("127.0.0.{}:{}", host, port); };
  std::list<Subprocess> workers;
  workers.emplace_back(user.command({"worker", "--listen", at(1)})).read_line(after(patience));
  workers.emplace_back(user.command({"worker", "--listen", at(2)})).read_line(after(patience));
  workers.emplace_back(stranger.command({"worker", "--listen", at(3)})).read_line(after(patience));
  user.add_host("far", "127.0.0.20");
  user.write_cluster(
      fmt::format(
          "[discover]\nsubnet = '127.0.0.0/29'\nport = {}\nssh_hosts = ['gone', 'far', 'far']",
          port),
      {{{"localhost", port}, "threads = 1"}});
  const Subprocess::Exit exit = user.run({"probe", "--json"});
  REQUIRE_MESSAGE(exit.code == 0, exit.errors);
  check_mentions(exit.errors,
                 {"left out gone: ssh: no route", "left out " + at(3) + ": its cluster key"});
  const auto nodes = nlohmann::json::parse(exit.output).at("nodes");
  REQUIRE(nodes.size() == 3);
  CHECK(nodes[0].at("threads") == 1);
  CHECK(nodes[1].at("addr") == at(20));
  CHECK(nodes[2].at("addr") == at(2));
}

TEST_CASE("a lone local node becomes one for each GPU, unless the file has chosen for it") {
  const std::vector<std::string> gpus{"cuda:0", "cuda:1"};
  const Cluster open{
      .nodes = {{.address = {"far", 1}}, {.address = {"127.0.0.1", 9100}, .max_ram = 8}}};
  Cluster cluster = open;
  add_node_for_each_gpu(cluster, gpus);
  REQUIRE(cluster.nodes.size() == 3);
  CHECK(cluster.nodes[2].address.text() == "127.0.0.1:9101");
  CHECK((cluster.nodes[2].device == "cuda:1+cpu" && cluster.nodes[2].max_ram == 4));

  cluster = open;
  cluster.nodes[1].device = "cuda:0+cuda:1";
  add_node_for_each_gpu(cluster, gpus);
  CHECK(cluster.nodes.size() == 2);
}

}  // namespace baton::testing
