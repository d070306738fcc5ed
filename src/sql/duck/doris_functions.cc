#include "sql/duck/doris_functions.h"

#include <charconv>
#include <duckdb/common/types/timestamp.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <duckdb/execution/expression_executor_state.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/parser/expression/list.hpp>

#include "format/decimal.h"
#include "sql/text/date_patterns.h"
#include "sql/text/text_values.h"

namespace freshet {
namespace {

using duckdb::FlatVector;
using duckdb::LogicalType;

constexpr int64_t kSecondNanos = 1'000'000'000;

// DuckDB has each of these names, but counts otherwise.
constexpr std::array kCountedOtherwise{"dayofweek", "weekday", "week", "yearweek", "microsecond"};

constexpr auto kDorisMacros = R"(
  CREATE MACRO nvl(a, b) AS coalesce(a, b);
  CREATE MACRO to_date(t) AS CAST(doris_datetime(t) AS DATE);
  CREATE MACRO unix_timestamp
    () AS epoch_ms(now()) // 1000,
    (t) AS CAST(floor(doris_unix_timestamp(t)) AS BIGINT),
    (t, f) AS CAST(floor(doris_unix_timestamp(t, f)) AS BIGINT);
  CREATE MACRO doris_number(t, f) AS CAST(date_format(t, f) AS INTEGER);
  CREATE MACRO doris_dayofweek(t) AS doris_number(t, '%w') + 1;
  CREATE MACRO doris_weekday(t) AS (doris_number(t, '%w') + 6) % 7;
  CREATE MACRO doris_microsecond(t) AS doris_number(t, '%f');
  CREATE MACRO doris_by_mode(m, patterns) AS CASE WHEN m BETWEEN 0 AND 3 THEN patterns[m + 1]
    ELSE error('the mode of a week must be from 0 to 3') END;
  CREATE MACRO doris_week
    (t) AS doris_number(t, '%U'),
    (t, m) AS doris_number(t, doris_by_mode(m, ['%U', '%u', '%V', '%v']));
  CREATE MACRO doris_yearweek
    (t) AS doris_number(t, '%X%V'),
    (t, m) AS doris_number(t, doris_by_mode(m, ['%X%V', '%x%v', '%X%V', '%x%v']));
)";

// SQL's TRY() catches this kind of error.
template <typename T>
T OrInvalid(Result<T> result) {
  if (!result) throw duckdb::InvalidInputException(result.error().message);
  return internal::Unwrap(std::move(result));
}

ClockNanos FloorTo(ClockNanos nanos, int64_t unit) { return nanos - (nanos % unit + unit) % unit; }

// The arguments of one call, for a chunk of rows. None of a row's may be null when it is read.
class DateArguments {
 public:
  DateArguments(duckdb::DataChunk& chunk, duckdb::ClientContext& context)
      : chunk_(chunk), context_(context) {
    duckdb::Value zone;
    if (context.TryGetCurrentSetting("TimeZone", zone) && zone.ToString() != rules_.zone_name)
      OrInvalid(rules_.SetZone(zone.ToString()));
    chunk.Flatten();
  }

  // Whether the result is null: for a null, a blank text or an empty pattern.
  bool IsNull(size_t row) {
    return std::ranges::any_of(chunk_.data, [&](duckdb::Vector& argument) {
      return FlatVector::IsNull(argument, row) ||
             (argument.GetType().id() == LogicalType::VARCHAR &&
              TrimBlanks(TextAt(argument, row)).empty());
    });
  }

  [[nodiscard]] bool has_pattern() const { return chunk_.ColumnCount() > 1; }
  std::string_view Pattern(size_t row) { return TextAt(chunk_.data[1], row); }

  // The first argument as what the session's clock shows. A number is read as 20240131 is.
  Result<ClockNanos> Clock(size_t row) {
    if (first().id() == LogicalType::TIMESTAMP_NS) return Finite(LogicalType::TIMESTAMP_NS, row);
    if (!is_written()) return TRY(Finite(LogicalType::TIMESTAMP, row)) * 1000;
    return FromText(TypeKind::kTimestamp, row);
  }

  Result<ClockNanos> Parsed(size_t row) { return ParseByPattern(Text(row), Pattern(row)); }

  // The first argument as nanoseconds since 1970 in UTC.
  Result<ClockNanos> Instant(size_t row) {
    if (first().id() == LogicalType::TIMESTAMP_TZ)
      return TRY(Finite(LogicalType::TIMESTAMP_TZ, row)) * 1000;
    if (is_written() && !has_pattern()) return FromText(TypeKind::kTimestampLtz, row);
    const ClockNanos clock = TRY(is_written() ? Parsed(row) : Clock(row));
    return clock - ClockNanos{rules_.OffsetOfClock(SecondsOf(clock)).count()} * kSecondNanos;
  }

  // What the session's clock shows at the first argument, a count of seconds since 1970.
  Result<ClockNanos> FromUnixTime(size_t row) {
    constexpr int64_t kMostSeconds = 253'402'300'799;
    constexpr int64_t kLeastSeconds = -62'167'219'200;
    const std::string_view text = TrimBlanks(Text(row));
    int64_t whole = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), whole);
    ClockNanos nanos =
        error == std::errc() && end == text.end()
            ? ClockNanos{whole} * kSecondNanos
            : TRY(ParseDecimal({.kind = TypeKind::kDecimal, .precision = 30, .scale = 9}, text));
    if (!has_pattern() || !Pattern(row).contains("%n")) nanos = FloorTo(nanos + 500, 1000);
    if (nanos / kSecondNanos > kMostSeconds || nanos / kSecondNanos < kLeastSeconds)
      return Fail(Errc::kMalformed, "{:.40} seconds since 1970 are beyond the years 0 to 9999",
                  text);
    return nanos + ClockNanos{rules_.OffsetAtInstant(SecondsOf(nanos)).count()} * kSecondNanos;
  }

 private:
  static std::string_view TextAt(duckdb::Vector& texts, size_t row) {
    const duckdb::string_t& text = FlatVector::GetData<duckdb::string_t>(texts)[row];
    return {text.GetData(), text.GetSize()};
  }
  static std::chrono::seconds SecondsOf(ClockNanos nanos) {
    return std::chrono::seconds(static_cast<int64_t>(FloorTo(nanos, kSecondNanos) / kSecondNanos));
  }

  [[nodiscard]] const LogicalType& first() const { return chunk_.data[0].GetType(); }
  [[nodiscard]] bool is_written() const {
    return first().id() == LogicalType::VARCHAR || first().IsNumeric();
  }

  // The first argument in the one type that a call reads it as.
  duckdb::Vector& As(const LogicalType& type) {
    if (!cast_) {
      cast_.emplace(type, chunk_.size());
      duckdb::VectorOperations::Cast(context_, chunk_.data[0], *cast_, chunk_.size());
      cast_->Flatten(chunk_.size());
    }
    return *cast_;
  }
  std::string_view Text(size_t row) { return TextAt(As(LogicalType::VARCHAR), row); }

  Result<ClockNanos> Finite(const LogicalType& type, size_t row) {
    const int64_t count = FlatVector::GetData<int64_t>(As(type))[row];
    if (duckdb::Timestamp::IsFinite(duckdb::timestamp_t(count))) return count;
    return Fail(Errc::kMalformed, "infinity is not a date");
  }

  Result<ClockNanos> FromText(TypeKind kind, size_t row) {
    const auto read = [&](int32_t precision) {
      return ConvertTime({.kind = kind, .precision = precision}, TrimBlanks(Text(row)), rules_);
    };
    // Nanoseconds are kept only in the years 1678 to 2261.
    const Value time = TRY(read(9).or_else([&](const Error&) { return read(6); }));
    return ClockNanos{time.number} * kNanosPerMilli + time.nanos;
  }

  duckdb::DataChunk& chunk_;
  duckdb::ClientContext& context_;
  TextRules rules_;
  std::optional<duckdb::Vector> cast_;
};

// A function whose first argument has any type, and whose second is a pattern. `read` gives a
// time, which is returned in the pattern if the result is text, and otherwise in microseconds.
duckdb::ScalarFunction DateFunction(size_t arguments, const LogicalType& returned,
                                    Result<ClockNanos> (DateArguments::*read)(size_t)) {
  duckdb::vector<LogicalType> types{LogicalType::ANY, LogicalType::VARCHAR};
  types.resize(arguments);
  const auto run = [read](duckdb::DataChunk& chunk, duckdb::ExpressionState& state,
                          duckdb::Vector& result) {
    const bool constant = chunk.AllConstant();
    DateArguments given(chunk, state.GetContext());
    result.SetVectorType(duckdb::VectorType::FLAT_VECTOR);
    std::string text;
    for (size_t row = 0; row < (constant ? 1 : chunk.size()); ++row) {
      if (given.IsNull(row)) {
        FlatVector::SetNull(result, row, true);
        continue;
      }
      const ClockNanos time = OrInvalid((given.*read)(row));
      const auto micros = static_cast<int64_t>(FloorTo(time, 1000) / 1000);
      if (result.GetType().id() == LogicalType::TIMESTAMP) {
        FlatVector::GetData<int64_t>(result)[row] = micros;
      } else if (result.GetType().id() == duckdb::LogicalTypeId::DECIMAL) {
        FlatVector::GetData<duckdb::hugeint_t>(result)[row] = duckdb::hugeint_t(micros);
      } else {
        text.clear();
        OrInvalid(AppendByPattern(time, given.Pattern(row), text));
        FlatVector::GetData<duckdb::string_t>(result)[row] =
            duckdb::StringVector::AddString(result, text);
      }
    }
    if (constant) result.SetVectorType(duckdb::VectorType::CONSTANT_VECTOR);
  };
  duckdb::ScalarFunction function(types, returned, run);
  function.SetFallible();
  return function;
}

}  // namespace

std::string RegisterDorisFunctions(duckdb::ExtensionLoader& loader) {
  const auto add = [&](std::string_view name, const std::vector<duckdb::ScalarFunction>& forms) {
    duckdb::ScalarFunctionSet set{std::string(name)};
    for (const duckdb::ScalarFunction& form : forms) set.AddFunction(form);
    loader.RegisterFunction(std::move(set));
  };
  const LogicalType text = LogicalType::VARCHAR;
  const LogicalType timestamp = LogicalType::TIMESTAMP;
  // With more than 18 digits, it can be multiplied to give milliseconds.
  const LogicalType seconds = LogicalType::DECIMAL(19, 6);
  add("doris_datetime", {DateFunction(1, timestamp, &DateArguments::Clock)});
  add("date_format", {DateFunction(2, text, &DateArguments::Clock)});
  add("str_to_date", {DateFunction(2, timestamp, &DateArguments::Parsed)});
  add("from_unixtime", {DateFunction(1, timestamp, &DateArguments::FromUnixTime),
                        DateFunction(2, text, &DateArguments::FromUnixTime)});
  add(kFractionalUnixTimestamp, {DateFunction(1, seconds, &DateArguments::Instant),
                                 DateFunction(2, seconds, &DateArguments::Instant)});
  return kDorisMacros;
}

void AdaptDorisCall(duckdb::unique_ptr<duckdb::ParsedExpression>& place) {
  auto& call = place->Cast<duckdb::FunctionExpression>();
  if (call.children.empty()) return;
  if (call.function_name == "unix_timestamp" ||
      std::ranges::contains(kCountedOtherwise, call.function_name))
    call.function_name.insert(0, "doris_");
  const auto* pattern = dynamic_cast<duckdb::ConstantExpression*>(call.children.back().get());
  if (call.function_name == "str_to_date" && pattern != nullptr &&
      !PatternHasTime(pattern->value.ToString()))
    place = duckdb::make_uniq<duckdb::CastExpression>(LogicalType::DATE, std::move(place));
}

}  // namespace freshet
