#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "format/types.h"

namespace freshet {

// Any Thrift value. A struct that was read can be sent back with the fields that we do not know.
struct Thrift {
  enum class Type : uint8_t {
    kBool = 2,
    kByte = 3,
    kDouble = 4,
    kShort = 6,
    kInt = 8,
    kLong = 10,
    kString = 11,
    kStruct = 12,
    kMap = 13,
    kSet = 14,
    kList = 15
  };

  static Thrift Int(int32_t number) { return {.type = Type::kInt, .number = number}; }
  static Thrift Long(int64_t number) { return {.type = Type::kLong, .number = number}; }
  static Thrift Bool(bool value) { return {.type = Type::kBool, .number = value ? 1 : 0}; }
  static Thrift Text(std::string text) { return {.type = Type::kString, .text = std::move(text)}; }
  static Thrift Struct(std::initializer_list<std::pair<int16_t, Thrift>> fields);
  static Thrift Structs(std::vector<Thrift> items) {
    return {.type = Type::kList, .items = std::move(items)};
  }
  static Thrift TextMap(const Properties& entries);

  // A struct's field. One that it lacks is an empty struct.
  [[nodiscard]] const Thrift& Get(int16_t field) const;
  void Set(int16_t field, Thrift value);
  [[nodiscard]] Properties ToProperties() const;

  Type type = Type::kStruct;
  int16_t id = 0;  // As a field of a struct.
  int64_t number = 0;
  std::string text;
  // A struct's fields, a list's items, or a map's keys and values in turn.
  std::vector<Thrift> items;
  Type item_type = Type::kStruct;
  Type value_type = Type::kStruct;
};

// One connection that speaks Thrift's binary protocol. Not thread-safe.
class ThriftClient {
 public:
  // To the first of the comma-separated thrift://host:port that answers.
  static Result<ThriftClient> Connect(const std::string& uris);

  // Field 0 of the result is what the method returns. Another is an exception that it declares.
  Result<Thrift> Call(const std::string& method, const Thrift& arguments);

 private:
  struct Connection;
  explicit ThriftClient(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace freshet
