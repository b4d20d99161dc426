#include <cstdio>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/nodes.hpp"

namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;

int run(int argc, char** argv) {
  using namespace baton::cli;
  CLI::App app("Runs one language model across mismatched machines.", "baton");
  app.set_version_flag("--version", version_text);
  app.require_subcommand(0, 1);
  for (const auto add :
       {add_demo, add_init, add_up, add_probe, add_plan, add_retire, add_run, add_serve, add_bench,
        add_status, add_worker, add_cache, add_import, add_manifest}) {
    add(app);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& asked_for_help) {
    return app.exit(asked_for_help);
  } catch (const CLI::ParseError& error) {
    throw baton::InputError("{} (see --help)", error.what());
  }
  if (app.get_subcommands().empty()) {
    say(app.help());
    return exit_bad_input;
  }
  return 0;
}

int fail(const char* message, int exit_code) {
  std::fprintf(stderr, "baton: %s\n", message);
  return exit_code;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const baton::InputError& error) {
    return fail(error.what(), exit_bad_input);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", exit_failure);
  } catch (const std::exception& error) {
    return fail(error.what(), exit_failure);
  }
}
