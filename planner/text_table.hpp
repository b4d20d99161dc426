#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton {

// Rows of text in aligned columns. Widths are in bytes, so only the last column may leave ASCII.
class TextTable {
 public:
  enum class Align { left, right };
  struct Column {
    std::string heading;
    Align align = Align::left;
  };

  // If no column has a heading, there is no row of headings.
  explicit TextTable(std::vector<Column> columns);

  // The last cell of a row that has fewer cells than columns runs on over the rest.
  void add_row(std::vector<std::string> cells);

  std::string text(std::string_view indent = "") const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace baton
