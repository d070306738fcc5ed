#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fluss/handle.hpp"
#include "fluss/schema.hpp"
#include "fluss/temporal.hpp"

namespace arrow {
class DataType;
}
namespace freshet::client {
class Columns;
}

// Rows and nested values on their way to a table. Their types are checked against the table's when
// they are written. Numbers widen as needed, and a decimal is given as text. Not thread-safe.
namespace fluss {
namespace detail {

// A value as it was set.
struct Cell {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kInteger,
    kFloat,
    kDouble,
    kText,
    kBytes,
    kDate,
    kTime,
    kTimestamp,
    kArray,
    kMap,
    kRow,
  };

  void Set(std::nullptr_t) { kind = Kind::kNull; }
  void Set(bool v) { SetNumber(Kind::kBoolean, v ? 1 : 0); }
  void Set(int32_t v) { SetNumber(Kind::kInteger, v); }
  void Set(int64_t v) { SetNumber(Kind::kInteger, v); }
  void Set(float v) { SetReal(Kind::kFloat, v); }
  void Set(double v) { SetReal(Kind::kDouble, v); }
  void Set(Date v) { SetNumber(Kind::kDate, v.days_since_epoch); }
  void Set(Time v) { SetNumber(Kind::kTime, v.millis_since_midnight); }
  void Set(Timestamp v) {
    SetNumber(Kind::kTimestamp, v.epoch_millis);
    nanos = v.nano_of_millisecond;
  }
  // It keeps its room, so that a row that is used again allocates nothing.
  void Set(const std::string& v) {
    kind = Kind::kText;
    bytes = v;
  }
  void Set(std::string&& v) {
    kind = Kind::kText;
    bytes = std::move(v);
  }
  void Set(const std::vector<uint8_t>& v) {
    kind = Kind::kBytes;
    bytes.assign(v.begin(), v.end());
  }
  void SetNumber(Kind as, int64_t v) {
    kind = as;
    number = v;
  }
  void SetReal(Kind as, double v) {
    kind = as;
    std::memcpy(&number, &v, sizeof(v));
  }

  Kind kind = Kind::kNull;
  int32_t nanos = 0;
  int64_t number = 0;  // For both kinds of real, a double's bits.
  std::string bytes;
  std::vector<Cell> members;  // A map's are key, value, key and so on.
};

// The cells of a row, an array or a map.
class Composite {
 public:
  Composite(Composite&& other) noexcept : whole_(std::exchange(other.whole_, {})) {}
  Composite& operator=(Composite&& other) noexcept {
    whole_ = std::exchange(other.whole_, {});
    return *this;
  }

  // False once it has been moved from, or set into another.
  bool Available() const { return whole_.kind != Cell::Kind::kNull; }

 protected:
  friend struct freshet::client::Access;

  Composite(Cell::Kind kind, size_t size) : whole_{kind, 0, 0, {}, std::vector<Cell>(size)} {}
  ~Composite() = default;

  std::vector<Cell>& Cells() {
    if (!Available()) throw std::logic_error("the row, array or map has been moved from");
    return whole_.members;
  }
  static Cell Take(Composite& nested) {
    nested.Cells();
    return std::exchange(nested.whole_, {});
  }

  Cell whole_;
};

inline int32_t Narrow(int32_t v, TypeId type) {
  if (type > TypeId::BigInt || type == TypeId::Boolean) {
    throw std::runtime_error("an integer cannot be set where the type is not one");
  }
  const bool tiny = type == TypeId::TinyInt && v != static_cast<int8_t>(v);
  if (tiny || (type == TypeId::SmallInt && v != static_cast<int16_t>(v))) {
    throw std::out_of_range(std::to_string(v) + " does not fit " + (tiny ? "TINYINT" : "SMALLINT"));
  }
  return v;
}

}  // namespace detail

class GenericRow;
class MapWriter;

// An ARRAY of a fixed size, whose elements start as null. An index beyond it throws.
class ArrayWriter : public detail::Composite {
 public:
  ArrayWriter(size_t size, const DataType& element_type) : ArrayWriter(size, element_type.id()) {}
  ArrayWriter(size_t size, const std::shared_ptr<arrow::DataType>& /*element_type*/)
      : ArrayWriter(size, TypeId::Unknown) {}

  size_t Size() const noexcept { return whole_.members.size(); }

  void SetNull(size_t idx) { At(idx).Set(nullptr); }
  void SetBool(size_t idx, bool v) { At(idx).Set(v); }
  void SetInt32(size_t idx, int32_t v) { At(idx).Set(detail::Narrow(v, element_id_)); }
  void SetInt64(size_t idx, int64_t v) { At(idx).Set(v); }
  void SetFloat32(size_t idx, float v) { At(idx).Set(v); }
  void SetFloat64(size_t idx, double v) { At(idx).Set(v); }
  void SetString(size_t idx, const std::string& v) { At(idx).Set(v); }
  void SetBytes(size_t idx, const std::vector<uint8_t>& v) { At(idx).Set(v); }
  void SetDate(size_t idx, fluss::Date d) { At(idx).Set(d); }
  void SetTime(size_t idx, fluss::Time t) { At(idx).Set(t); }
  void SetTimestampNtz(size_t idx, fluss::Timestamp ts) { At(idx).Set(ts); }
  void SetTimestampLtz(size_t idx, fluss::Timestamp ts) { At(idx).Set(ts); }
  void SetDecimal(size_t idx, const std::string& value) { At(idx).Set(value); }
  void SetArray(size_t idx, ArrayWriter&& nested) { At(idx) = Take(nested); }
  void SetRow(size_t idx, GenericRow&& row);
  void SetMap(size_t idx, MapWriter&& map);

 private:
  ArrayWriter(size_t size, TypeId element)
      : Composite(detail::Cell::Kind::kArray, size), element_id_(element) {}
  detail::Cell& At(size_t idx) { return Cells().at(idx); }

  TypeId element_id_;
};

// A MAP. For each entry set its key and its value, and then call Commit(). It grows as needed.
class MapWriter : public detail::Composite {
 public:
  MapWriter(size_t capacity, const DataType& key_type, const DataType& value_type)
      : MapWriter(capacity, key_type.id(), value_type.id()) {}
  MapWriter(size_t capacity, const std::shared_ptr<arrow::DataType>& /*key_type*/,
            const std::shared_ptr<arrow::DataType>& /*value_type*/)
      : MapWriter(capacity, TypeId::Unknown, TypeId::Unknown) {}

  void SetKeyBool(bool k) { key_.Set(k); }
  void SetKeyInt32(int32_t k) { key_.Set(detail::Narrow(k, key_id_)); }
  void SetKeyInt64(int64_t k) { key_.Set(k); }
  void SetKeyFloat32(float k) { key_.Set(k); }
  void SetKeyFloat64(double k) { key_.Set(k); }
  void SetKeyString(const std::string& k) { key_.Set(k); }
  void SetKeyBytes(const std::vector<uint8_t>& k) { key_.Set(k); }
  void SetKeyDate(fluss::Date k) { key_.Set(k); }
  void SetKeyTime(fluss::Time k) { key_.Set(k); }
  void SetKeyTimestamp(fluss::Timestamp k) { key_.Set(k); }
  void SetKeyDecimal(const std::string& k) { key_.Set(k); }

  void SetValueNull() { value_.Set(nullptr); }
  void SetValueBool(bool v) { value_.Set(v); }
  void SetValueInt32(int32_t v) { value_.Set(detail::Narrow(v, value_id_)); }
  void SetValueInt64(int64_t v) { value_.Set(v); }
  void SetValueFloat32(float v) { value_.Set(v); }
  void SetValueFloat64(double v) { value_.Set(v); }
  void SetValueString(const std::string& v) { value_.Set(v); }
  void SetValueBytes(const std::vector<uint8_t>& v) { value_.Set(v); }
  void SetValueDate(fluss::Date v) { value_.Set(v); }
  void SetValueTime(fluss::Time v) { value_.Set(v); }
  void SetValueTimestamp(fluss::Timestamp v) { value_.Set(v); }
  void SetValueDecimal(const std::string& v) { value_.Set(v); }
  void SetValueRow(GenericRow&& v);
  void SetValueMap(MapWriter&& v) { value_ = Take(v); }
  void SetValueArray(ArrayWriter&& v) { value_ = Take(v); }

  void Commit() {
    if (key_.kind == detail::Cell::Kind::kNull) throw std::logic_error("a map's entry needs a key");
    Cells().push_back(std::exchange(key_, {}));
    Cells().push_back(std::exchange(value_, {}));
  }

 private:
  MapWriter(size_t capacity, TypeId key, TypeId value)
      : Composite(detail::Cell::Kind::kMap, 0), key_id_(key), value_id_(value) {
    Cells().reserve(2 * capacity);
  }

  TypeId key_id_;
  TypeId value_id_;
  detail::Cell key_;
  detail::Cell value_;
};

// A table's row, a key to look up, or a nested ROW. Fields are at their positions in the schema,
// and start as null. It grows to hold any index. A write copies it, so it can be used again.
class GenericRow : public detail::Composite {
 public:
  GenericRow() : GenericRow(0) {}
  explicit GenericRow(size_t field_count) : Composite(detail::Cell::Kind::kRow, field_count) {}

  // Makes every field null.
  void Reset() {
    for (detail::Cell& cell : Cells()) cell.Set(nullptr);
  }

  void SetNull(size_t idx) { At(idx).Set(nullptr); }
  void SetBool(size_t idx, bool v) { At(idx).Set(v); }
  void SetInt32(size_t idx, int32_t v) { At(idx).Set(v); }
  void SetInt64(size_t idx, int64_t v) { At(idx).Set(v); }
  void SetFloat32(size_t idx, float v) { At(idx).Set(v); }
  void SetFloat64(size_t idx, double v) { At(idx).Set(v); }
  void SetString(size_t idx, const std::string& v) { At(idx).Set(v); }
  void SetString(size_t idx, std::string&& v) { At(idx).Set(std::move(v)); }
  void SetBytes(size_t idx, const std::vector<uint8_t>& v) { At(idx).Set(v); }
  void SetDate(size_t idx, fluss::Date d) { At(idx).Set(d); }
  void SetTime(size_t idx, fluss::Time t) { At(idx).Set(t); }
  void SetTimestampNtz(size_t idx, fluss::Timestamp ts) { At(idx).Set(ts); }
  void SetTimestampLtz(size_t idx, fluss::Timestamp ts) { At(idx).Set(ts); }
  void SetDecimal(size_t idx, const std::string& value) { At(idx).Set(value); }
  void SetArray(size_t idx, ArrayWriter&& writer) { At(idx) = Take(writer); }
  void SetMap(size_t idx, MapWriter&& writer) { At(idx) = Take(writer); }
  void SetRow(size_t idx, GenericRow&& nested) { At(idx) = Take(nested); }

  // By name, for a row from Table::NewRow(). An unknown name throws std::runtime_error.
  void Set(const std::string& name, std::nullptr_t) { SetNull(Find(name)); }
  void Set(const std::string& name, bool v) { SetBool(Find(name), v); }
  void Set(const std::string& name, int32_t v) { SetInt32(Find(name), v); }
  void Set(const std::string& name, int64_t v) { SetInt64(Find(name), v); }
  void Set(const std::string& name, float v) { SetFloat32(Find(name), v); }
  void Set(const std::string& name, double v) { SetFloat64(Find(name), v); }
  void Set(const std::string& name, const char* v) { SetString(Find(name), v); }
  void Set(const std::string& name, std::string v) { SetString(Find(name), std::move(v)); }
  void Set(const std::string& name, const std::vector<uint8_t>& v) { SetBytes(Find(name), v); }
  void Set(const std::string& name, fluss::Date d) { SetDate(Find(name), d); }
  void Set(const std::string& name, fluss::Time t) { SetTime(Find(name), t); }
  void Set(const std::string& name, fluss::Timestamp ts) { SetTimestampNtz(Find(name), ts); }
  void Set(const std::string& name, ArrayWriter&& writer) { At(Find(name)) = Take(writer); }
  void Set(const std::string& name, MapWriter&& writer) { At(Find(name)) = Take(writer); }
  void Set(const std::string& name, GenericRow&& nested) { At(Find(name)) = Take(nested); }

 private:
  friend class Table;

  size_t Find(const std::string& name) const;
  detail::Cell& At(size_t idx) {
    return idx < whole_.members.size() ? whole_.members[idx] : Grow(idx);
  }
  [[gnu::noinline]] detail::Cell& Grow(size_t idx) {
    Cells().resize(idx + 1);
    return whole_.members.at(idx);
  }

  std::shared_ptr<const freshet::client::Columns> columns_;
};

inline void ArrayWriter::SetRow(size_t idx, GenericRow&& row) { At(idx) = Take(row); }
inline void ArrayWriter::SetMap(size_t idx, MapWriter&& map) { At(idx) = Take(map); }
inline void MapWriter::SetValueRow(GenericRow&& v) { value_ = Take(v); }

}  // namespace fluss
