#include "load/column_survey.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

namespace freshet {
namespace {

using enum TypeKind;

constexpr std::array kSeparators{'.', ','};
constexpr std::array kOrders{DateOrder::kDayFirst, DateOrder::kMonthFirst};
constexpr size_t kDoubleDigits = 17;

// Which of two readings some column needs, if none needs the other.
std::optional<size_t> Needed(std::span<const ColumnSurvey> columns, const auto& possible) {
  std::array<bool, 2> needed{};
  for (const ColumnSurvey& column : columns) {
    const std::array<bool, 2> own = possible(column);
    if (own[0] != own[1]) needed[own[0] ? 0 : 1] = true;
  }
  return needed[0] == needed[1] ? std::nullopt : std::optional<size_t>(needed[0] ? 0 : 1);
}

}  // namespace

void ColumnSurvey::Add(std::string_view text, Origin origin) {
  text = TrimBlanks(text);
  if (text.empty() || text == "\\N" || (text.size() == 4 && boost::iequals(text, "null"))) return;
  any_ = true;
  boolean_ = boolean_ && origin != Origin::kJsonString &&
             (boost::iequals(text, "true") || boost::iequals(text, "false"));
  if (origin == Origin::kJsonString) number_ = {};
  if (origin == Origin::kJsonOther) dated_ = {};
  if (number_[0] || number_[1]) AddNumber(text);
  if (origin == Origin::kJsonOther) marked_ = false;
  if (dated_[0] || dated_[1]) AddTime(text);
}

void ColumnSurvey::Merge(const ColumnSurvey& other) {
  for (const auto all : {&ColumnSurvey::number_, &ColumnSurvey::whole_, &ColumnSurvey::dated_}) {
    for (size_t i = 0; i < 2; ++i) (this->*all)[i] = (this->*all)[i] && (other.*all)[i];
  }
  for (const auto some : {&ColumnSurvey::any_, &ColumnSurvey::marked_, &ColumnSurvey::code_,
                          &ColumnSurvey::timed_, &ColumnSurvey::zoned_, &ColumnSurvey::nanos_})
    this->*some = this->*some || other.*some;
  boolean_ = boolean_ && other.boolean_;
  digits_ = std::max(digits_, other.digits_);
  decimals_ = std::max(decimals_, other.decimals_);
}

void ColumnSurvey::AddNumber(std::string_view text) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string space;
  TextRules rules;
  const size_t mark = text.find_last_of(".,");
  for (size_t i = 0; i < kSeparators.size(); ++i) {
    rules.decimal_separator = kSeparators[i];
    whole_[i] =
        whole_[i] && !text.contains(kSeparators[i]) && ConvertText({kBigInt}, text, rules, space);
    number_[i] = number_[i] && (whole_[i] || ConvertText({kDouble}, text, rules, space));
  }
  marked_ = marked_ || mark != std::string_view::npos;
  code_ = code_ || (text.size() > 1 && text[0] == '0' && is_digit(text[1])) ||
          (text[0] == '+' && text.size() > 8 && !marked_);
  if (text.find_first_of("eE") != std::string_view::npos) return;
  const std::string_view significant =
      text.substr(std::min(text.find_first_of("123456789"), text.size()));
  digits_ = std::max<size_t>(digits_, std::ranges::count_if(significant, is_digit));
  if (mark != std::string_view::npos) decimals_ = std::max(decimals_, text.size() - mark - 1);
}

void ColumnSurvey::AddTime(std::string_view text) {
  TextRules rules;
  const DataType instant{.kind = kTimestampLtz, .precision = 6};
  for (size_t i = 0; i < kOrders.size(); ++i) {
    rules.date_order = kOrders[i];
    const Result<Value> value = dated_[i] ? ConvertTime(instant, text, rules) : Value();
    dated_[i] = dated_[i] && value;
    if (!dated_[i] || !text.contains(':')) continue;
    timed_ = true;
    // One that names its zone is the same instant in any other.
    rules.zone_offset = std::chrono::hours(1);
    zoned_ = zoned_ || ConvertTime(instant, text, rules)->number == value->number;
    rules.zone_offset = {};
    nanos_ =
        nanos_ ||
        ConvertTime({.kind = kTimestampLtz, .precision = 9}, text, rules).value_or(*value).nanos !=
            value->nanos;
  }
}

DataType ColumnSurvey::Type(const TextRules& rules) const {
  const size_t separator = rules.decimal_separator == ',' ? 1 : 0;
  if (!any_) return {kString};
  if (boolean_) return {kBoolean};
  if (number_[separator] && !code_) {
    if (whole_[separator]) return {kBigInt};
    if (digits_ <= kDoubleDigits) return {kDouble};
    return digits_ + decimals_ <= 38 ? DataType{.kind = kDecimal,
                                                .precision = 38,
                                                .scale = static_cast<int32_t>(decimals_)}
                                     : DataType{kString};
  }
  if (code_ && number_[separator]) return {kString};
  if (rules.date_order == DateOrder::kUnknown ? !dated_[0] && !dated_[1]
                                              : !dated_[rules.date_order == kOrders[0] ? 0 : 1])
    return {kString};
  return timed_ ? DataType{.kind = zoned_ ? kTimestampLtz : kTimestamp, .precision = nanos_ ? 9 : 6}
                : DataType{kDate};
}

bool ColumnSurvey::Settle(std::span<const ColumnSurvey> columns, TextRules& rules) {
  if (const auto order = Needed(columns, [](const ColumnSurvey& column) { return column.dated_; });
      order && rules.date_order == DateOrder::kUnknown)
    rules.date_order = kOrders[*order];
  const auto separator = Needed(columns, [](const ColumnSurvey& column) { return column.number_; });
  if (separator && rules.decimal_separator == 0) rules.decimal_separator = kSeparators[*separator];
  return rules.decimal_separator != 0 ||
         std::ranges::none_of(columns, [](const ColumnSurvey& column) {
           return column.marked_ && column.number_[0] && column.number_[1];
         });
}

}  // namespace freshet
