#include "fluss/records.hpp"

#include <algorithm>
#include <bit>
#include <chrono>

#include "access.h"
#include "descriptions.h"
#include "format/decimal.h"
#include "format/row.h"
#include "format/slots.h"
#include "rows.h"

namespace freshet::client {
namespace {

using enum TypeKind;

template <typename T>
T OrThrow(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return internal::Unwrap(std::move(result));
}

void CheckIndex(size_t index, size_t size, const char* what) {
  if (index >= size) [[unlikely]] {
    throw std::out_of_range(fmt::format("there is no {} {} among {}", what, index, size));
  }
}

// A value that is being read as one of the public types.
struct Reading {
  template <TypeKind... kKinds>
  [[nodiscard]] const Value& As(const char* wanted) const {
    if (!value.null && ((type.kind == kKinds) || ...)) return value;
    throw std::runtime_error(fmt::format("{} is {}, and cannot be read as {}",
                                         name ? "column '" + *name + "'" : "the value",
                                         value.null ? "null" : ToString(type), wanted));
  }

  [[nodiscard]] bool Bool() const { return As<kBoolean>("a bool").number != 0; }
  [[nodiscard]] int32_t Int32() const {
    return static_cast<int32_t>(As<kInt, kSmallInt, kTinyInt>("an int32").number);
  }
  [[nodiscard]] int64_t Int64() const { return As<kBigInt>("an int64").number; }
  [[nodiscard]] float Float32() const {
    return std::bit_cast<float>(static_cast<int32_t>(As<kFloat>("a float").number));
  }
  [[nodiscard]] double Float64() const {
    return std::bit_cast<double>(As<kDouble>("a double").number);
  }
  [[nodiscard]] std::string_view String() const { return As<kString, kChar>("a string").bytes; }
  [[nodiscard]] std::string_view Bytes() const { return As<kBytes, kBinary>("bytes").bytes; }
  [[nodiscard]] fluss::Date Date() const {
    return {static_cast<int32_t>(As<kDate>("a date").number)};
  }
  [[nodiscard]] fluss::Time Time() const {
    return {static_cast<int32_t>(As<kTime>("a time").number)};
  }
  [[nodiscard]] fluss::Timestamp Timestamp() const {
    return {As<kTimestamp, kTimestampLtz>("a timestamp").number, value.nanos};
  }
  [[nodiscard]] std::string Decimal() const {
    return FormatDecimal(Unscaled(type, As<kDecimal>("a decimal")), type.scale);
  }

  const DataType& type;
  Value value;
  const std::string* name = nullptr;
};

const Columns& ColumnsOf(const std::shared_ptr<const Rows>& rows) {
  if (!rows) [[unlikely]]
    throw std::runtime_error("there is no row: the key was not found");
  return rows->columns();
}

const Field& FieldOf(const std::shared_ptr<const Rows>& rows, size_t column) {
  const std::vector<Field>& fields = ColumnsOf(rows).fields;
  CheckIndex(column, fields.size(), "column");
  return fields[column];
}

// The default for `space` lasts until the end of the caller's expression. Text never needs it.
Reading Read(const std::shared_ptr<const Rows>& rows, size_t row, size_t column,
             std::string&& space = {}) {
  const Field& field = FieldOf(rows, column);
  return {field.type, rows->Get(row, column, space), &field.name};
}

const HeldValue& Held(const std::shared_ptr<const HeldValue>& held) {
  if (!held) throw std::logic_error("the value has been moved from");
  return *held;
}

Reading Read(const std::shared_ptr<const HeldValue>& held) {
  return {*Held(held).type, held->value};
}

fluss::Value Member(const std::shared_ptr<const HeldValue>& parent, size_t child,
                    const Value& value) {
  return Access::Make<fluss::Value>(std::make_shared<HeldValue>(
      parent, &parent->type->children[child].type, parent->format, value));
}

fluss::Value Element(const std::shared_ptr<const HeldValue>& parent, size_t child,
                     const ArrayReader& elements, size_t index) {
  CheckIndex(index, elements.size(), "element");
  return Member(parent, child, OrThrow(elements.At(index)));
}

ArrayReader AsArray(const Reading& array) {
  const std::string_view bytes = array.As<kArray>("an array").bytes;
  return OrThrow(ArrayReader::Open(array.type.children[0].type, bytes));
}

MapReader AsMap(const Reading& map) {
  return OrThrow(MapReader::Open(map.type, map.As<kMap>("a map").bytes));
}

std::chrono::year_month_day Civil(fluss::Date date) {
  return std::chrono::sys_days(std::chrono::days(date.days_since_epoch));
}

}  // namespace
}  // namespace freshet::client

namespace fluss {

using namespace freshet::client;

Date Date::FromYMD(int year, int month, int day) {
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok() || month > 12 || day > 31) {
    throw std::invalid_argument(fmt::format("{}-{}-{} is not a date", year, month, day));
  }
  return {static_cast<int32_t>(std::chrono::sys_days(date).time_since_epoch().count())};
}
int Date::Year() const { return static_cast<int>(Civil(*this).year()); }
int Date::Month() const { return static_cast<int>(static_cast<unsigned>(Civil(*this).month())); }
int Date::Day() const { return static_cast<int>(static_cast<unsigned>(Civil(*this).day())); }

TypeId Value::Type() const noexcept { return state_ ? TypeIdOf(*state_->type) : TypeId::Unknown; }
bool Value::IsNull() const noexcept { return !state_ || state_->value.null; }
bool Value::GetBool() const { return Read(state_).Bool(); }
int32_t Value::GetInt32() const { return Read(state_).Int32(); }
int64_t Value::GetInt64() const { return Read(state_).Int64(); }
float Value::GetFloat32() const { return Read(state_).Float32(); }
double Value::GetFloat64() const { return Read(state_).Float64(); }
std::string Value::GetString() const { return std::string(Read(state_).String()); }
std::vector<uint8_t> Value::GetBytes() const { return {std::from_range, Read(state_).Bytes()}; }
Date Value::GetDate() const { return Read(state_).Date(); }
Time Value::GetTime() const { return Read(state_).Time(); }
Timestamp Value::GetTimestamp() const { return Read(state_).Timestamp(); }
std::string Value::GetDecimalString() const { return Read(state_).Decimal(); }

size_t Value::Size() const {
  return Type() == TypeId::Map ? AsMap(Read(state_)).keys.size() : AsArray(Read(state_)).size();
}
Value Value::At(size_t i) const { return Element(state_, 0, AsArray(Read(state_)), i); }
Value Value::KeyAt(size_t i) const { return Element(state_, 0, AsMap(Read(state_)).keys, i); }
Value Value::ValueAt(size_t i) const { return Element(state_, 1, AsMap(Read(state_)).values, i); }

size_t Value::FieldCount() const {
  std::ignore = Read(state_).As<freshet::TypeKind::kRow>("a row");
  return state_->type->children.size();
}

Value Value::Field(size_t i) const {
  std::vector<freshet::Value> values(FieldCount());
  CheckIndex(i, values.size(), "field");
  OrThrow(DecodeRow(state_->format, state_->type->children, state_->value.bytes, values));
  return Member(state_, i, values[i]);
}

Value Value::Field(const std::string& name) const {
  const std::vector<freshet::Field>& fields = Held(state_).type->children;
  const auto found = std::ranges::find(fields, name, &freshet::Field::name);
  if (found == fields.end()) throw std::runtime_error("there is no field '" + name + "'");
  return Field(found - fields.begin());
}

size_t RowView::Find(const std::string& name) const { return ColumnsOf(rows_).Find(name); }
size_t RowView::FieldCount() const { return rows_ ? rows_->columns().fields.size() : 0; }
TypeId RowView::GetType(size_t idx) const { return TypeIdOf(FieldOf(rows_, idx).type); }
bool RowView::IsNull(size_t idx) const { return Read(rows_, row_, idx).value.null; }
bool RowView::GetBool(size_t idx) const { return Read(rows_, row_, idx).Bool(); }
int32_t RowView::GetInt32(size_t idx) const { return Read(rows_, row_, idx).Int32(); }
int64_t RowView::GetInt64(size_t idx) const { return Read(rows_, row_, idx).Int64(); }
float RowView::GetFloat32(size_t idx) const { return Read(rows_, row_, idx).Float32(); }
double RowView::GetFloat64(size_t idx) const { return Read(rows_, row_, idx).Float64(); }
std::string_view RowView::GetString(size_t idx) const { return Read(rows_, row_, idx).String(); }
Date RowView::GetDate(size_t idx) const { return Read(rows_, row_, idx).Date(); }
Time RowView::GetTime(size_t idx) const { return Read(rows_, row_, idx).Time(); }
Timestamp RowView::GetTimestamp(size_t idx) const { return Read(rows_, row_, idx).Timestamp(); }
std::string RowView::GetDecimalString(size_t idx) const { return Read(rows_, row_, idx).Decimal(); }

std::pair<const uint8_t*, size_t> RowView::GetBytes(size_t idx) const {
  const std::string_view bytes = Read(rows_, row_, idx).Bytes();
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

Value RowView::GetValue(size_t idx) const {
  const freshet::DataType& type = FieldOf(rows_, idx).type;
  const auto held = std::make_shared<HeldValue>(rows_, &type, rows_->columns().format.kv_format);
  held->value = rows_->Get(row_, idx, held->space);
  return Access::Make<Value>(held);
}

size_t PrefixLookupResult::Size() const { return rows_ ? rows_->count : 0; }

PrefixRowView PrefixLookupResult::GetRow(size_t index) const {
  CheckIndex(index, Size(), "row");
  return {rows_, index};
}

ScanRecord detail::Run::At(size_t row) const {
  return {rows->base_offset < 0 ? -1 : rows->base_offset + static_cast<int64_t>(row),
          rows->timestamp,
          rows->changes.empty() ? rows->only_change : static_cast<ChangeType>(rows->changes[row]),
          {rows, row},
          rows->bucket.bucket_id,
          rows->bucket.partition_id};
}

size_t detail::Runs::CountRows() const {
  size_t count = 0;
  for (const Run& run : runs_) count += run.end - run.begin;
  return count;
}

ScanRecord BucketRecords::operator[](size_t idx) const {
  CheckIndex(idx, Size(), "record");
  const detail::Run* run = runs_.data();
  for (; idx >= run->end - run->begin; ++run) idx -= run->end - run->begin;
  return run->At(run->begin + idx);
}

// A bucket's runs are next to each other.
std::vector<TableBucket> ScanRecords::Buckets() const {
  std::vector<TableBucket> buckets;
  for (const detail::Run& run : runs_) {
    if (buckets.empty() || buckets.back() != run.rows->bucket) buckets.push_back(run.rows->bucket);
  }
  return buckets;
}

BucketRecords ScanRecords::Records(const TableBucket& bucket) const {
  BucketRecords records;
  records.bucket_ = bucket;
  std::ranges::copy_if(runs_, std::back_inserter(records.runs_),
                       [&](const detail::Run& run) { return run.rows->bucket == bucket; });
  return records;
}

}  // namespace fluss
