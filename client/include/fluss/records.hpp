#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "fluss/handle.hpp"
#include "fluss/schema.hpp"
#include "fluss/temporal.hpp"

namespace freshet::client {
class Rows;
struct HeldValue;
}  // namespace freshet::client

// Rows that have been read. They never change, so any thread may read them, and each keeps the
// batch that it came in alive. A getter throws std::runtime_error for a null or a value of another
// type.
namespace fluss {

// One value of any type, through which nested values are read.
class Value : public detail::Handle<const freshet::client::HeldValue> {
 public:
  TypeId Type() const noexcept;
  bool IsNull() const noexcept;

  bool GetBool() const;
  int32_t GetInt32() const;
  int64_t GetInt64() const;
  float GetFloat32() const;
  double GetFloat64() const;
  std::string GetString() const;
  std::vector<uint8_t> GetBytes() const;
  fluss::Date GetDate() const;
  fluss::Time GetTime() const;
  fluss::Timestamp GetTimestamp() const;
  std::string GetDecimalString() const;

  // Of an ARRAY or a MAP.
  size_t Size() const;
  Value At(size_t i) const;
  Value KeyAt(size_t i) const;
  Value ValueAt(size_t i) const;
  // Of a ROW.
  size_t FieldCount() const;
  Value Field(size_t i) const;
  Value Field(const std::string& name) const;
};

// A row's fields, by position or name. Text and bytes are valid while any copy of the view lives.
class RowView {
 public:
  RowView() noexcept = default;
  RowView(std::shared_ptr<const freshet::client::Rows> rows, size_t row)
      : rows_(std::move(rows)), row_(row) {}

  size_t FieldCount() const;
  TypeId GetType(size_t idx) const;
  bool IsDecimal(size_t idx) const { return GetType(idx) == TypeId::Decimal; }

  bool IsNull(size_t idx) const;
  bool GetBool(size_t idx) const;
  int32_t GetInt32(size_t idx) const;
  int64_t GetInt64(size_t idx) const;
  float GetFloat32(size_t idx) const;
  double GetFloat64(size_t idx) const;
  std::string_view GetString(size_t idx) const;
  std::pair<const uint8_t*, size_t> GetBytes(size_t idx) const;
  fluss::Date GetDate(size_t idx) const;
  fluss::Time GetTime(size_t idx) const;
  fluss::Timestamp GetTimestamp(size_t idx) const;
  std::string GetDecimalString(size_t idx) const;
  Value GetValue(size_t idx) const;

  bool IsNull(const std::string& name) const { return IsNull(Find(name)); }
  bool GetBool(const std::string& name) const { return GetBool(Find(name)); }
  int32_t GetInt32(const std::string& name) const { return GetInt32(Find(name)); }
  int64_t GetInt64(const std::string& name) const { return GetInt64(Find(name)); }
  float GetFloat32(const std::string& name) const { return GetFloat32(Find(name)); }
  double GetFloat64(const std::string& name) const { return GetFloat64(Find(name)); }
  std::string_view GetString(const std::string& name) const { return GetString(Find(name)); }
  std::pair<const uint8_t*, size_t> GetBytes(const std::string& name) const {
    return GetBytes(Find(name));
  }
  fluss::Date GetDate(const std::string& name) const { return GetDate(Find(name)); }
  fluss::Time GetTime(const std::string& name) const { return GetTime(Find(name)); }
  fluss::Timestamp GetTimestamp(const std::string& name) const { return GetTimestamp(Find(name)); }
  std::string GetDecimalString(const std::string& name) const {
    return GetDecimalString(Find(name));
  }
  Value GetValue(const std::string& name) const { return GetValue(Find(name)); }

 protected:
  size_t Find(const std::string& name) const;

  std::shared_ptr<const freshet::client::Rows> rows_;
  size_t row_ = 0;
};

class LookupResult : public RowView {
 public:
  using RowView::RowView;

  bool Found() const { return rows_ != nullptr; }
};

class PrefixRowView : public RowView {
 public:
  using RowView::RowView;
};

class PrefixLookupResult {
 public:
  size_t Size() const;
  bool IsEmpty() const { return Size() == 0; }
  // Throws std::out_of_range.
  PrefixRowView GetRow(size_t index) const;

 private:
  friend class PrefixLookuper;

  std::shared_ptr<const freshet::client::Rows> rows_;
};

enum class ChangeType { AppendOnly, Insert, UpdateBefore, UpdateAfter, Delete };

// A row of a snapshot is an Insert whose offset and timestamp are -1.
struct ScanRecord {
  int64_t offset;
  int64_t timestamp;  // When the server stored it, in milliseconds since 1970.
  ChangeType change_type;
  RowView row;
  int32_t bucket_id = 0;
  std::optional<int64_t> partition_id = std::nullopt;

  // A structured binding has the first four members, as with Fluss's client.
  template <size_t kIndex>
  const auto& get() const {
    return std::get<kIndex>(std::tie(offset, timestamp, change_type, row));
  }
};

namespace detail {

// Neighbouring rows of one batch.
struct Run {
  std::shared_ptr<const freshet::client::Rows> rows;
  size_t begin;
  size_t end;

  ScanRecord At(size_t row) const;
};

// Walks over runs, of which none is empty.
class RunIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = ScanRecord;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = ScanRecord;

  explicit RunIterator(const Run* run) : run_(run) {}

  ScanRecord operator*() const { return run_->At(run_->begin + passed_); }
  RunIterator& operator++() {
    if (run_->begin + ++passed_ == run_->end) *this = RunIterator(run_ + 1);
    return *this;
  }
  bool operator==(const RunIterator& other) const {
    return run_ == other.run_ && passed_ == other.passed_;
  }
  bool operator!=(const RunIterator& other) const { return !(*this == other); }

 private:
  const Run* run_;
  size_t passed_ = 0;
};

class Runs {
 public:
  using Iterator = RunIterator;

  Iterator begin() const { return Iterator(runs_.data()); }
  Iterator end() const { return Iterator(runs_.data() + runs_.size()); }

 protected:
  size_t CountRows() const;

  std::vector<Run> runs_;
};

}  // namespace detail

// One bucket's records from a poll, in order.
class BucketRecords : public detail::Runs {
 public:
  const TableBucket& Bucket() const { return bucket_; }
  size_t Size() const { return CountRows(); }
  bool Empty() const { return runs_.empty(); }
  // Throws std::out_of_range.
  ScanRecord operator[](size_t idx) const;

 private:
  friend class ScanRecords;

  TableBucket bucket_;
};

// The records from a poll, bucket by bucket.
class ScanRecords : public detail::Runs {
 public:
  size_t Count() const { return CountRows(); }
  bool IsEmpty() const { return runs_.empty(); }

  // Only buckets with records count.
  size_t BucketCount() const { return Buckets().size(); }
  std::vector<TableBucket> Buckets() const;
  BucketRecords Records(const TableBucket& bucket) const;
  // Throws std::out_of_range.
  BucketRecords BucketAt(size_t idx) const { return Records(Buckets().at(idx)); }

 private:
  friend class LogScanner;
};

}  // namespace fluss

template <>
struct std::tuple_size<fluss::ScanRecord> : std::integral_constant<size_t, 4> {};
template <size_t kIndex>
struct std::tuple_element<kIndex, fluss::ScanRecord>
    : std::tuple_element<kIndex,
                         const std::tuple<int64_t, int64_t, fluss::ChangeType, fluss::RowView>> {};
