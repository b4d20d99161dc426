#include "planner/text_table.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace baton {

TextTable::TextTable(std::vector<Column> columns) : columns_(std::move(columns)) {
  std::vector<std::string> headings(columns_.size());
  std::ranges::transform(columns_, headings.begin(), &Column::heading);
  if (!std::ranges::all_of(headings, &std::string::empty)) add_row(std::move(headings));
}

void TextTable::add_row(std::vector<std::string> cells) {
  BATON_ASSERT(cells.size() <= columns_.size());
  rows_.push_back(std::move(cells));
}

std::string TextTable::text(std::string_view indent) const {
  const auto runs_on = [&](const std::vector<std::string>& row, std::size_t i) {
    return row.size() < columns_.size() && i + 1 == row.size();
  };
  std::vector<std::size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!runs_on(row, i)) widths[i] = std::max(widths[i], row[i].size());
    }
  }

  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) {
      const bool to_right = columns_[i].align == Align::right && !runs_on(row, i);
      line += to_right ? fmt::format("{:>{}}  ", row[i], widths[i])
                       : fmt::format("{:<{}}  ", row[i], widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace baton
