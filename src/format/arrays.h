#pragma once

#include "format/slots.h"

namespace freshet {

inline std::string EncodeArray(const DataType& element, std::span<const Value> values) {
  ArrayWriter array(element, values.size());
  for (const Value& value : values) array.Add(value);
  return std::move(array).Finish();
}

}  // namespace freshet
