#pragma once

#include <nlohmann/json.hpp>

#include <utility>

namespace baton {

// nlohmann would cast any number to an integer field, which for some is undefined.
template <typename T>
void check_integers(const nlohmann::json& in) {
  if constexpr (std::is_enum_v<T>) {
    check_integers<std::underlying_type_t<T>>(in);
  } else if constexpr (std::is_integral_v<T> && !std::same_as<T, bool>) {
    const bool fits = in.is_number_unsigned()
                          ? std::in_range<T>(in.get<std::uint64_t>())
                          : in.is_number_integer() && std::in_range<T>(in.get<std::int64_t>());
    if (!fits) throw nlohmann::json::type_error::create(302, "an integer is out of range", &in);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& entry : in) check_integers<typename T::mapped_type>(entry);
  } else if constexpr (std::ranges::range<T> && !std::same_as<T, std::string>) {
    for (const auto& entry : in) check_integers<typename T::value_type>(entry);
  }
}

}  // namespace baton

#define BATON_WRITE_FIELD(field) out[#field] = record.field;
#define BATON_READ_FIELD(field)                          \
  check_integers<decltype(record.field)>(in.at(#field)); \
  in.at(#field).get_to(record.field);

// Gives a struct to_json and from_json. Reading throws json::exception for a bad or missing field.
#define BATON_JSON_RECORD(Type, ...)                                          \
  inline void to_json(nlohmann::json& out, const Type& record) {              \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(BATON_WRITE_FIELD, __VA_ARGS__)) \
  }                                                                           \
  inline void from_json(const nlohmann::json& in, Type& record) {             \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(BATON_READ_FIELD, __VA_ARGS__))  \
  }
