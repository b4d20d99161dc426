#include "runtime/api/request_body.hpp"

namespace baton {
namespace {

constexpr std::size_t max_depth = 64;
constexpr int max_members = 1024;  // an ordered object takes quadratic time to build

// A pass that builds nothing, and throws at bad syntax or beyond the limits.
class ShapeCheck : public nlohmann::json_sax<ApiJson> {
 public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t) override {
    members_.push_back(0);
    if (members_.size() <= max_depth) return true;
    throw InputError("the body is nested more than {} deep", max_depth);
  }

  bool key(string_t&) override {
    if (++members_.back() <= max_members) return true;
    throw InputError("an object in the body has more than {} members", max_members);
  }

  bool end_object() override {
    members_.pop_back();
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const ApiJson::exception& error) override {
    const std::string_view what = error.what();
    throw InputError("the body is not valid JSON: {}", what.substr(what.find(' ') + 1, 200));
  }

 private:
  std::vector<int> members_;  // of each open object or array
};

}  // namespace

std::string to_text(const ApiJson& json) {
  return json.dump(-1, ' ', false, ApiJson::error_handler_t::replace);
}

ApiJson to_json(const HttpError& error) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? ApiJson() : ApiJson(text);
  };
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return {{"error",
           {{"message", error.what()},
            {"type", type},
            {"param", or_null(error.param)},
            {"code", or_null(error.code)}}}};
}

void refuse_field(const std::string& name, std::string_view reason) {
  throw HttpError(400, fmt::format("`{}` {}", name, reason), name);
}

RequestBody::RequestBody(std::string_view text) {
  ShapeCheck check;
  ApiJson::sax_parse(text, &check);
  json_ = ApiJson::parse(text);
  if (!json_.is_object()) throw InputError("the body must be a JSON object");
}

const ApiJson& RequestBody::take(const std::string& name) {
  static const ApiJson absent;
  taken_.insert(name);
  const auto found = json_.find(name);
  return found == json_.end() ? absent : *found;
}

std::string RequestBody::either(const std::string& name, const std::string& alias) {
  const ApiJson& value = take(name);
  const ApiJson& other = take(alias);
  if (other.is_null()) return name;
  if (!value.is_null() && value != other) refuse_field(alias, "disagrees with `" + name + '`');
  return alias;
}

bool RequestBody::flag(const std::string& name, bool fallback) {
  const ApiJson& value = take(name);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) refuse_field(name, "must be true or false");
  return value.get<bool>();
}

std::optional<double> RequestBody::number(const std::string& name, double least, double most) {
  const ApiJson& value = take(name);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > most) {
    refuse_field(name, fmt::format("must be a number from {} to {}", least, most));
  }
  return value.get<double>();
}

std::optional<int> RequestBody::integer(const std::string& name, int least, int most) {
  const std::optional<double> value = number(name, least, most);
  if (!value) return std::nullopt;
  if (*value != std::floor(*value)) refuse_field(name, "must be a whole number");
  return static_cast<int>(*value);
}

void RequestBody::refuse_unknown() const {
  for (const auto& field : json_.items()) {
    if (!field.value().is_null() && !taken_.contains(field.key())) {
      refuse_field(field.key().substr(0, 100), "is not supported");
    }
  }
}

std::vector<Token> token_list(const std::string& name, const ApiJson& list,
                              std::int64_t vocabulary) {
  const auto is_token = [&](const ApiJson& id) {
    return id.is_number_unsigned() && std::cmp_less(id.get<std::uint64_t>(), vocabulary);
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_token)) {
    refuse_field(name, fmt::format("must be a list of token ids from 0 to {}", vocabulary - 1));
  }
  return list.get<std::vector<Token>>();
}

}  // namespace baton
