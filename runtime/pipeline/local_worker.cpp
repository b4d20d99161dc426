#include "runtime/pipeline/local_worker.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace baton {

LocalWorker::LocalWorker(const std::filesystem::path& baton_program, const Address& listen)
    : process_({baton_program, "worker", "--listen", listen.text(), "--attached"}) {
  const auto line = process_.read_line(after(Seconds(30)));
  if (!line || !line->starts_with(listening_prefix)) {
    throw Error("{}: a local worker did not start: {}", listen.text(),
                cause_of_death(Seconds(0.5)));
  }
  address_ = Address::parse(line->substr(listening_prefix.size()));
}

std::string LocalWorker::cause_of_death(Seconds wait) {
  const auto exit = process_.wait(after(wait));
  if (!exit) return {};
  const std::string how = exit->signal != 0 ? fmt::format("killed by signal {}", exit->signal)
                                            : fmt::format("exit code {}", exit->code);
  constexpr std::string_view signature = "baton: ";
  std::string_view said = split(trim(exit->errors), '\n').front();
  if (said.starts_with(signature)) said.remove_prefix(signature.size());
  return said.empty() ? how : fmt::format("{}; {}", how, said);
}

}  // namespace baton
