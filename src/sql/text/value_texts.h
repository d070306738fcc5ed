#pragma once

#include <span>
#include <string>

#include "format/encodings.h"
#include "format/value.h"

// Values as text and as JSON. They have passed CheckValues().
namespace freshet {

struct TextStyle {
  RowFormat nested_format = RowFormat::kCompacted;
  bool iso_times = false;  // Whether a 'T' comes between a date and its time.
};

// Of a value that is neither null nor nested. Bytes are in base64.
void AppendText(const DataType& type, const Value& value, const TextStyle& style, std::string& out);
// Without blanks, and with a row's members in their order.
Status AppendJson(const DataType& type, const Value& value, const TextStyle& style,
                  std::string& out);
Status AppendJsonObject(std::span<const Field> fields, std::span<const Value> values,
                        const TextStyle& style, std::string& out);

}  // namespace freshet
