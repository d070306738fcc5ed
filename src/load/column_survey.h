#pragma once

#include <array>
#include <span>

#include "sql/text/text_values.h"

namespace freshet {

// What the values of one column can be read as.
class ColumnSurvey {
 public:
  // In JSON, a string is no number, and anything else is no date.
  enum class Origin : uint8_t { kText, kJsonString, kJsonOther };

  void Add(std::string_view text, Origin origin = Origin::kText);
  // Adds all the values that the other has seen.
  void Merge(const ColumnSurvey& other);
  [[nodiscard]] DataType Type(const TextRules& rules) const;

  // Sets the rules that the columns' values settle and that are not yet set. Returns false if some
  // numbers would have another value with the other decimal separator, and nothing settles it.
  static bool Settle(std::span<const ColumnSurvey> columns, TextRules& rules);

  [[nodiscard]] bool empty() const { return !any_; }

 private:
  void AddNumber(std::string_view text);
  void AddTime(std::string_view text);

  bool any_ = false;
  bool boolean_ = true;
  // With a point for decimals, and with a comma.
  std::array<bool, 2> number_{true, true};
  std::array<bool, 2> whole_{true, true};
  bool marked_ = false;
  bool code_ = false;  // Some digits start with a zero, which a number would lose.
  size_t digits_ = 0;
  size_t decimals_ = 0;
  // With the day first, and with the month.
  std::array<bool, 2> dated_{true, true};
  bool timed_ = false;
  bool zoned_ = false;
  bool nanos_ = false;
};

}  // namespace freshet
