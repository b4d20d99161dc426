#include "runtime/import/json.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/file.hpp"

namespace baton {

struct Json::Document {
  std::string source;
  nlohmann::json root;
};

Json Json::parse(std::string_view text, std::string source) {
  auto document = std::make_shared<Document>();
  document->source = std::move(source);
  try {
    document->root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("{} is not valid JSON: {:.200}", document->source,
                     what.substr(what.find(' ') + 1));
  }
  return {document, &document->root, ""};
}

Json Json::read(const std::filesystem::path& path) {
  return parse(read_file(path, 200 * megabyte), path.string());
}

Json Json::read_if_present(const std::filesystem::path& path) {
  return exists(path) ? read(path) : parse("null", path.string());
}

Json::operator bool() const { return value_ != nullptr && !value_->is_null(); }
bool Json::is_string() const { return *this && value_->is_string(); }
bool Json::is_array() const { return *this && value_->is_array(); }

Json Json::operator[](std::string_view key) const {
  Json member(document_, nullptr, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
  if (!*this) return member;
  if (!value_->is_object()) refuse("must be an object");
  if (const auto found = value_->find(std::string(key)); found != value_->end()) {
    member.value_ = &*found;
  }
  return member;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  std::vector<std::pair<std::string, Json>> members;
  if (!*this) return members;
  if (!value_->is_object()) refuse("must be an object");
  for (const auto& item : value_->items()) members.emplace_back(item.key(), (*this)[item.key()]);
  return members;
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (!*this) return items;
  if (!value_->is_array()) refuse("must be a list");
  for (const nlohmann::json& item : *value_) {
    items.push_back({document_, &item, fmt::format("{}[{}]", path_, items.size())});
  }
  return items;
}

template <typename T>
T Json::as() const {
  if (!*this) refuse("is missing");
  if constexpr (std::is_same_v<T, bool>) {
    if (!value_->is_boolean()) refuse("must be true or false");
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    if (!value_->is_number_integer()) refuse("must be an integer");
  } else if constexpr (std::is_same_v<T, double>) {
    if (!value_->is_number()) refuse("must be a number");
  } else {
    if (!value_->is_string()) refuse("must be a string");
  }
  return value_->get<T>();
}

template bool Json::as() const;
template std::int64_t Json::as() const;
template double Json::as() const;
template std::string Json::as() const;

std::int64_t Json::as_count() const {
  constexpr std::int64_t most = 1 << 24;
  const auto count = as<std::int64_t>();
  if (count < 1 || count > most) refuse(fmt::format("must be from 1 to {}", most));
  return count;
}

double Json::as_positive() const {
  if (as<double>() <= 0) refuse("must be more than 0");
  return as<double>();
}

void Json::refuse(std::string_view reason) const {
  const std::string shown =
      *this && value_->is_primitive() ? fmt::format(" = {:.200}", value_->dump(-1, ' ', true)) : "";
  throw InputError("{}: {}{} {}", document_->source, path_.empty() ? "the top level" : path_, shown,
                   reason);
}

}  // namespace baton
