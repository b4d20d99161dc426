// Jinja's global functions, and those that transformers adds.

#include <array>
#include <ctime>

#include "runtime/text/jinja/library.hpp"
#include "runtime/text/jinja/printing.hpp"

namespace baton::jinja {
namespace {

Value range(const Value&, const Arguments& arguments) {
  constexpr std::size_t most = 100'000;  // as in Jinja's sandbox
  const bool has_start = arguments.positional.size() > 1;
  const std::int64_t stop = arguments.at(has_start ? 1 : 0, "stop").integer();
  const std::int64_t step = arguments.get(2, "step", 1).integer();
  if (step == 0) throw InputError("a range's step is zero");
  Items numbers;
  for (std::int64_t i = has_start ? arguments.positional[0].integer() : 0;
       step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == most) throw InputError("a range has more than {} numbers", most);
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value::list(std::move(numbers));
}

Value dict(const Value&, const Arguments& arguments) {
  Entries entries = arguments.positional.empty() ? Entries{} : arguments.positional[0].entries();
  for (const auto& [name, value] : arguments.named) set_entry(entries, Value::string(name), value);
  return Value::dict(std::move(entries));
}

Value raise_exception(const Value&, const Arguments& arguments) {
  throw InputError("{:.1000}", printed(arguments.at(0, "message")).view());
}

Value strftime_now(const Value&, const Arguments& arguments) {
  const std::string format(arguments.at(0, "format").text().view());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> text{};
  spend(text.size() + format.size());
  const std::size_t size = std::strftime(text.data(), text.size(), format.c_str(), &local);
  // The format may be the request's, so the result is not to count as the template's own.
  Origin origin = from_template;
  for (const auto& run : arguments.at(0, "format").text().runs())
    origin = std::max(origin, run.origin);
  return Value::string({text.data(), size}, origin);
}

constexpr Builtin globals[] = {
    {"dict", dict},
    {"raise_exception", raise_exception},
    {"range", range},
    {"strftime_now", strftime_now},
};

}  // namespace

const Builtin* find_global(std::string_view name) { return find_builtin(globals, name); }

}  // namespace baton::jinja
