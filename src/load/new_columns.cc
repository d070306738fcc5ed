#include "load/new_columns.h"

#include <ranges>

#include "sql/text/loose_names.h"

namespace freshet {
namespace {

using enum TypeKind;

bool IsUnknown(const DataType& type) { return type.kind == kChar; }
bool IsFloating(const DataType& type) { return type.kind == kFloat || type.kind == kDouble; }

// Of an integer or a decimal.
int32_t WholeDigits(const DataType& type) {
  constexpr std::array kDigits{0, 3, 5, 10, 19};
  return IsInteger(type) ? kDigits[std::to_underlying(type.kind)] : type.precision - type.scale;
}

std::optional<DataType> CommonNumber(const DataType& a, const DataType& b) {
  if (a.kind != kDecimal && b.kind != kDecimal) {
    // A load refuses an integer that a DOUBLE would round.
    return DataType{IsFloating(a) == IsFloating(b) ? std::max(a.kind, b.kind) : kDouble};
  }
  if (IsFloating(a) || IsFloating(b)) return std::nullopt;
  const int32_t scale = std::max(a.scale, b.scale);
  const int32_t precision = std::max(WholeDigits(a), WholeDigits(b)) + scale;
  if (precision > 38) return std::nullopt;
  return DataType{.kind = kDecimal, .precision = precision, .scale = scale};
}

std::optional<DataType> CommonType(const DataType& a, const DataType& b) {
  if (IsUnknown(a) || IsUnknown(b)) return IsUnknown(a) ? b : a;
  if (IsNumber(a) && IsNumber(b)) return CommonNumber(a, b);
  if (a.kind > b.kind) return CommonType(b, a);
  if (a.kind != b.kind) {
    if (b.nested()) return std::nullopt;
    if ((a.kind == kString && b.kind == kBytes) || (a.kind == kDate && IsTimestamp(b))) return b;
    return a.kind == kString || b.kind == kString ? std::optional(DataType{kString}) : std::nullopt;
  }
  DataType common = a;
  common.precision = std::max(a.precision, b.precision);
  for (const auto& [i, child] : std::views::enumerate(b.children)) {
    const auto same = a.kind == kRow ? std::ranges::find(common.children, child.name, &Field::name)
                                     : common.children.begin() + i;
    if (same == common.children.end()) {
      common.children.push_back(child);
    } else if (std::optional<DataType> type = CommonType(same->type, child.type)) {
      type->nullable = same->type.nullable;
      same->type = *type;
    } else {
      return std::nullopt;
    }
  }
  return common;
}

Result<DataType> Widen(const std::string& column, const DataType& a, const DataType& b) {
  if (std::optional<DataType> common = CommonType(a, b)) return *std::move(common);
  return Fail(Errc::kMalformed,
              "column {:.80?} is {} in one file and {} in another; create the table first", column,
              ToString(a), ToString(b));
}

// What no file has a value for is text.
void SettleUnknown(DataType& type) {
  if (IsUnknown(type)) type.kind = kString;
  for (Field& child : type.children) SettleUnknown(child.type);
}

}  // namespace

Status NewColumns::Add(const FileSurvey& file) {
  const auto places = TRY(MatchNames(names_, file.columns));
  for (size_t i = 0; i < places.size(); ++i) {
    const Field& column = file.columns[i];
    if (!places[i]) names_.push_back({column.name, {kString}});
    Values& values = places[i] ? values_[*places[i]] : values_.emplace_back();
    if (file.texts.empty()) {
      values.typed =
          values.typed ? TRY(Widen(column.name, *values.typed, column.type)) : column.type;
    } else {
      values.texts.Merge(file.texts[i]);
    }
  }
  of_paths_.append_range(file.path_columns);
  return {};
}

Result<std::vector<Field>> NewColumns::Finish() const {
  std::vector<Field> columns = names_;
  std::vector<ColumnSurvey> texts(std::from_range, values_ | std::views::transform(&Values::texts));
  TextRules rules = rules_;
  ColumnSurvey::Settle(texts, rules);
  for (const auto& [name, value] : of_paths_) {
    const size_t place = FindLoosely(columns, name).value_or(columns.size());
    if (place == columns.size()) columns.push_back({name});
    texts.resize(columns.size());
    texts[place].Add(value.value_or(""));
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    DataType& type = columns[i].type;
    type = texts[i].empty() ? DataType{kChar} : texts[i].Type(rules);
    if (const std::optional<DataType> typed =
            i < values_.size() ? values_[i].typed : std::nullopt) {
      // A survey takes the texts of these for any other.
      const bool unrecognized = type.kind == kString && (typed->nested() || typed->kind == kTime);
      type = unrecognized ? *typed : TRY(Widen(columns[i].name, *typed, type));
    }
    SettleUnknown(type);
  }
  return columns;
}

}  // namespace freshet
