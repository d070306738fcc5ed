#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fluss {

enum class TypeId {
  Unknown,
  Boolean,
  TinyInt,
  SmallInt,
  Int,
  BigInt,
  Float,
  Double,
  String,
  Bytes,
  Date,
  Time,
  Timestamp,
  TimestampLtz,
  Decimal,
  Char,
  Binary,
  Array,
  Map,
  Row,
};

// A column's type. It is nullable unless it comes from NotNull().
class DataType {
 public:
  explicit DataType(TypeId id, int32_t p = 0, int32_t s = 0, bool nullable = true)
      : id_(id), precision_(p), scale_(s), nullable_(nullable) {}

  static DataType Boolean() { return DataType(TypeId::Boolean); }
  static DataType TinyInt() { return DataType(TypeId::TinyInt); }
  static DataType SmallInt() { return DataType(TypeId::SmallInt); }
  static DataType Int() { return DataType(TypeId::Int); }
  static DataType BigInt() { return DataType(TypeId::BigInt); }
  static DataType Float() { return DataType(TypeId::Float); }
  static DataType Double() { return DataType(TypeId::Double); }
  static DataType String() { return DataType(TypeId::String); }
  static DataType Bytes() { return DataType(TypeId::Bytes); }
  static DataType Date() { return DataType(TypeId::Date); }
  static DataType Time(int32_t precision = 0) { return DataType(TypeId::Time, precision); }
  static DataType Timestamp(int32_t precision = 6) {
    return DataType(TypeId::Timestamp, precision);
  }
  static DataType TimestampLtz(int32_t precision = 6) {
    return DataType(TypeId::TimestampLtz, precision);
  }
  static DataType Decimal(int32_t precision, int32_t scale) {
    return DataType(TypeId::Decimal, precision, scale);
  }
  static DataType Char(int32_t length) { return DataType(TypeId::Char, length); }
  static DataType Binary(int32_t length) { return DataType(TypeId::Binary, length); }
  static DataType Array(DataType element) { return Of(TypeId::Array, {{"", std::move(element)}}); }
  static DataType Map(DataType key, DataType value) {
    return Of(TypeId::Map, {{"", std::move(key)}, {"", std::move(value)}});
  }
  static DataType Row(std::vector<std::pair<std::string, DataType>> fields) {
    return Of(TypeId::Row, std::move(fields));
  }

  DataType NotNull() const {
    DataType strict = *this;
    strict.nullable_ = false;
    return strict;
  }

  TypeId id() const { return id_; }
  // For CHAR and BINARY it is the length.
  int32_t precision() const { return precision_; }
  int32_t scale() const { return scale_; }
  bool nullable() const { return nullable_; }

  // Each is null for a type of another kind, and lives as long as any copy of this type.
  const DataType* element_type() const { return Member(TypeId::Array, 0); }
  const DataType* key_type() const { return Member(TypeId::Map, 0); }
  const DataType* value_type() const { return Member(TypeId::Map, 1); }

  // A ROW's fields. Other types have none.
  size_t field_count() const { return id_ == TypeId::Row ? names_.size() : 0; }
  const std::string& field_name(size_t i) const { return names_.at(i); }
  const DataType* field_type(size_t i) const { return members_.at(i).get(); }

 private:
  static DataType Of(TypeId id, std::vector<std::pair<std::string, DataType>> members) {
    DataType nested(id);
    for (auto& [name, type] : members) {
      nested.names_.push_back(std::move(name));
      nested.members_.push_back(std::make_shared<const DataType>(std::move(type)));
    }
    return nested;
  }
  const DataType* Member(TypeId id, size_t i) const {
    return id == id_ && i < members_.size() ? members_[i].get() : nullptr;
  }

  TypeId id_;
  int32_t precision_;
  int32_t scale_;
  bool nullable_;
  std::vector<std::string> names_;
  std::vector<std::shared_ptr<const DataType>> members_;
};

struct Column {
  std::string name;
  DataType data_type;
  std::string comment;
};

struct Schema {
  std::vector<Column> columns;
  std::vector<std::string> primary_keys;  // None makes a log table.

  class Builder;
  static Builder NewBuilder();
};

class Schema::Builder {
 public:
  Builder& AddColumn(std::string name, DataType type, std::string comment = "") {
    built_.columns.push_back({std::move(name), std::move(type), std::move(comment)});
    return *this;
  }
  Builder& SetPrimaryKeys(std::vector<std::string> keys) {
    built_.primary_keys = std::move(keys);
    return *this;
  }
  Schema Build() { return built_; }

 private:
  Schema built_;
};

inline Schema::Builder Schema::NewBuilder() { return {}; }

struct TableDescriptor {
  Schema schema;
  std::vector<std::string> partition_keys;
  int32_t bucket_count = 0;  // 0 leaves it to the server.
  std::vector<std::string> bucket_keys;
  std::unordered_map<std::string, std::string> properties;
  std::unordered_map<std::string, std::string> custom_properties;
  std::string comment;

  class Builder;
  static Builder NewBuilder();
};

class TableDescriptor::Builder {
 public:
  Builder& SetSchema(Schema s) { return Set(built_.schema, std::move(s)); }
  Builder& SetPartitionKeys(std::vector<std::string> keys) {
    return Set(built_.partition_keys, std::move(keys));
  }
  Builder& SetBucketCount(int32_t count) { return Set(built_.bucket_count, count); }
  Builder& SetBucketKeys(std::vector<std::string> keys) {
    return Set(built_.bucket_keys, std::move(keys));
  }
  Builder& SetProperty(std::string key, std::string value) {
    return Set(built_.properties[std::move(key)], std::move(value));
  }
  Builder& SetCustomProperty(std::string key, std::string value) {
    return Set(built_.custom_properties[std::move(key)], std::move(value));
  }
  Builder& SetLogFormat(std::string format) {
    return SetProperty("table.log.format", std::move(format));
  }
  Builder& SetKvFormat(std::string format) {
    return SetProperty("table.kv.format", std::move(format));
  }
  Builder& SetComment(std::string comment) { return Set(built_.comment, std::move(comment)); }
  TableDescriptor Build() { return built_; }

 private:
  template <typename T>
  Builder& Set(T& member, T value) {
    member = std::move(value);
    return *this;
  }

  TableDescriptor built_;
};

inline TableDescriptor::Builder TableDescriptor::NewBuilder() { return {}; }

struct TablePath {
  std::string database_name;
  std::string table_name;

  TablePath() = default;
  TablePath(std::string db, std::string tbl)
      : database_name(std::move(db)), table_name(std::move(tbl)) {}

  std::string ToString() const { return database_name + '.' + table_name; }
};

// Times are in milliseconds since 1970.
struct TableInfo {
  int64_t table_id = 0;
  int32_t schema_id = 0;
  TablePath table_path;
  int64_t created_time = 0;
  int64_t modified_time = 0;
  std::vector<std::string> primary_keys;
  std::vector<std::string> bucket_keys;
  std::vector<std::string> partition_keys;
  int32_t num_buckets = 0;
  bool has_primary_key = false;
  bool is_partitioned = false;
  std::unordered_map<std::string, std::string> properties;
  std::unordered_map<std::string, std::string> custom_properties;
  std::string comment;
  Schema schema;
};

struct TableBucket {
  int64_t table_id = 0;
  int32_t bucket_id = 0;
  std::optional<int64_t> partition_id = std::nullopt;

  bool operator==(const TableBucket& other) const { return !(*this != other); }
  bool operator!=(const TableBucket& other) const {
    return bucket_id != other.bucket_id || partition_id != other.partition_id ||
           table_id != other.table_id;
  }
};

}  // namespace fluss
