#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace baton {

// A place in someone else's JSON document, which may hold nothing. Whatever is wrong with it is an
// InputError that names the document and the path within it.
class Json {
 public:
  static Json parse(std::string_view text, std::string source);
  static Json read(const std::filesystem::path& path);
  static Json read_if_present(const std::filesystem::path& path);

  // Present and not null.
  explicit operator bool() const;
  bool is_absent() const { return value_ == nullptr; }
  bool is_string() const;
  bool is_array() const;

  // Absent and null values have no members or items.
  Json operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Json>> members() const;
  std::vector<Json> items() const;

  // T is bool, std::int64_t, double or std::string.
  template <typename T>
  T as() const;

  template <typename T>
  T as_or(const T& fallback) const {
    return *this ? as<T>() : fallback;
  }

  // For a setting that is only supported at its default.
  template <typename T>
  void expect(const T& usual) const {
    if (as_or(usual) != usual) refuse();
  }

  // An integer from 1 to 2^24, so that products of two cannot overflow.
  std::int64_t as_count() const;
  std::int64_t as_count_or(std::int64_t fallback) const { return *this ? as_count() : fallback; }

  double as_positive() const;
  double as_positive_or(double fallback) const { return *this ? as_positive() : fallback; }

  [[noreturn]] void refuse(std::string_view reason = "is not supported") const;

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string path)
      : document_(std::move(document)), value_(value), path_(std::move(path)) {}

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace baton
