#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <set>

#include "runtime/api/http_server.hpp"
#include "runtime/text/token.hpp"

namespace baton {

using ApiJson = nlohmann::ordered_json;

// One line of valid UTF-8, whatever bytes the strings hold.
std::string to_text(const ApiJson& json);

// The error in OpenAI's form.
ApiJson to_json(const HttpError& error);

// A request's JSON object. It notes which fields are asked for, so that none is passed over in
// silence. Null counts as absent. Whatever is wrong is an HttpError that names the field.
class RequestBody {
 public:
  explicit RequestBody(std::string_view text);

  ApiJson& json() { return json_; }

  // Null if it is absent.
  const ApiJson& take(const std::string& name);

  // Which of two names for one field the request uses. Refuses it if they disagree.
  std::string either(const std::string& name, const std::string& alias);

  bool flag(const std::string& name, bool fallback);
  std::optional<double> number(const std::string& name, double least, double most);
  std::optional<int> integer(const std::string& name, int least, int most);

  // Refuses the first field that nothing has asked for.
  void refuse_unknown() const;

 private:
  ApiJson json_;
  std::set<std::string> taken_;
};

[[noreturn]] void refuse_field(const std::string& name, std::string_view reason);

std::vector<Token> token_list(const std::string& name, const ApiJson& list,
                              std::int64_t vocabulary);

}  // namespace baton
