#pragma once

#include <simdjson.h>

#include <deque>

#include "sql/text/text_values.h"

// Values from JSON that simdjson is parsing. These throw its error at what is not JSON.
namespace freshet {

// A string's content, or else the value's JSON.
inline std::pair<JsonKind, std::string_view> ReadJsonScalar(simdjson::ondemand::value value) {
  using simdjson::ondemand::json_type;
  const json_type type = value.type();
  if (type == json_type::string) return {JsonKind::kString, value.get_string()};
  if (type == json_type::null && value.is_null()) return {JsonKind::kNull, {}};
  if (type == json_type::unknown) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  return {JsonKind::kOther, TrimBlanks(value.raw_json().value())};
}

// Not thread-safe.
class JsonValueReader {
 public:
  explicit JsonValueReader(TextRules rules) : rules_(std::move(rules)) {
    rules_.decimal_separator = '.';
  }

  // The value borrows from the parser, its input and this reader, until Clear().
  Result<Value> Read(const DataType& type, simdjson::ondemand::value value);
  Result<Value> Read(const DataType& type, JsonKind kind, std::string_view text);
  void Clear() {
    if (!spaces_.empty()) spaces_.clear();
  }

 private:
  Result<std::string> ReadList(const DataType& type, simdjson::ondemand::value value);
  Result<std::string> ReadRow(const DataType& type, simdjson::ondemand::value value);

  TextRules rules_;
  std::deque<std::string> spaces_;
};

}  // namespace freshet
