#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "planner/cluster.hpp"

namespace baton::cli {

// Each adds a subcommand, with its options and the callback that runs it.
void add_bench(CLI::App& app);
void add_cache(CLI::App& app);
void add_demo(CLI::App& app);
void add_import(CLI::App& app);
void add_init(CLI::App& app);
void add_manifest(CLI::App& app);
void add_plan(CLI::App& app);
void add_probe(CLI::App& app);
void add_retire(CLI::App& app);
void add_run(CLI::App& app);
void add_serve(CLI::App& app);
void add_status(CLI::App& app);
void add_up(CLI::App& app);  // and down
void add_worker(CLI::App& app);

inline constexpr const char* default_cluster_file = "cluster.toml";
inline const Address default_worker_address{"127.0.0.1", default_port};

inline void add_refresh_flag(CLI::App& command, bool& refresh) {
  command.add_flag("--refresh", refresh, "Measure the nodes and links again");
}

// Adds a subcommand that calls `run` with the options it has parsed.
template <typename Options>
std::pair<CLI::App&, Options&> add_command(CLI::App& app, const char* name, const char* summary,
                                           void (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  return {*app.add_subcommand(name, summary)->callback([=] { run(*options); }), *options};
}

}  // namespace baton::cli
