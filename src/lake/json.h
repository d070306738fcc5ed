#pragma once

#include "base/json.h"
#include "format/json/member.h"
#include "lake/guarded.h"

namespace freshet {

// The value at a JSON pointer, as text. Empty if it is not there, or if `text` is not JSON.
inline std::string TextAt(const std::string& text, const char* pointer) {
  const Json json = Json::parse(text, nullptr, false);
  const Json::json_pointer place(pointer);
  if (!json.contains(place)) return "";
  // Printing a deeply nested value would exhaust the stack, so it is only named.
  if (json.at(place).is_structured()) return json.at(place).type_name();
  return json.at(place).is_string() ? json.at(place).get<std::string>() : json.at(place).dump();
}

inline Json Binary(std::string_view bytes) { return Json::binary({bytes.begin(), bytes.end()}); }
inline std::string BytesOf(const Json& binary) {
  return {binary.get_binary().begin(), binary.get_binary().end()};
}

// A tenth of the memory of the tree.
inline std::string Pack(const Json& json) {
  std::string packed;
  Json::to_msgpack(json, packed);
  return packed;
}
inline Json Unpack(const std::string& packed) { return Json::from_msgpack(packed); }

}  // namespace freshet
