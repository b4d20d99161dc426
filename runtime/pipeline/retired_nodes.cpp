#include "runtime/pipeline/retired_nodes.hpp"

#include <nlohmann/json.hpp>
#include <xxhash.h>

#include "base/file.hpp"
#include "base/user_dirs.hpp"

namespace baton {
namespace {

constexpr int format_version = 1;

std::string real_path(const std::filesystem::path& file) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(file)).string();
}

std::filesystem::path retirements_file(const std::filesystem::path& cluster_file) {
  const std::string path = real_path(cluster_file);
  return state_dir() / fmt::format("retired-{:016x}.json", XXH64(path.data(), path.size(), 0));
}

}  // namespace

std::vector<Address> read_retirements(const std::filesystem::path& cluster_file) {
  const std::filesystem::path file = retirements_file(cluster_file);
  if (std::error_code unreadable; !std::filesystem::exists(file, unreadable)) return {};
  try {
    const auto state = nlohmann::json::parse(read_file(file, megabyte));
    if (state.at("version") != format_version)
      throw Error("it has version {}, and this baton reads 1", state.at("version").dump());
    std::vector<Address> retired;
    for (const auto& text : state.at("retired").get<std::vector<std::string>>())
      retired.push_back(Address::parse(text));
    return retired;
  } catch (const std::exception& error) {
    throw InputError("cannot read the retired nodes in {}: {}; delete it to use every node again",
                     file.string(), error.what());
  }
}

void mark_retirements(Cluster& cluster) {
  const std::vector<Address> retired = read_retirements(cluster.file);
  for (Node& node : cluster.nodes)
    node.retired = std::ranges::any_of(retired, std::bind_front(&Node::is_at, &node));
}

void write_retirements(const std::filesystem::path& cluster_file,
                       const std::vector<Address>& retired) {
  nlohmann::ordered_json state{{"version", format_version},
                               {"cluster", real_path(cluster_file)},
                               {"retired", nlohmann::json::array()}};
  for (const Address& address : retired) state["retired"].push_back(address.text());
  const std::string text =
      state.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  std::filesystem::create_directories(state_dir());
  AtomicFile file(retirements_file(cluster_file));
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace baton
