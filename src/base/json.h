#pragma once

#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/result.h"

namespace freshet {

using Json = nlohmann::json;

// Bytes that are not UTF-8, which errors may quote, become U+FFFD.
std::string Dump(const auto& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Times are stored and sent as milliseconds.
inline int64_t MillisOf(Timestamp time) { return time.time_since_epoch().count(); }
inline Timestamp TimeOf(const Json& millis) { return Timestamp(Millis(millis.get<int64_t>())); }

// A record to be stored.
inline std::string Versioned(int64_t version, Json record) {
  record["version"] = version;
  return Dump(record);
}

// Gives `read` such a record. If that throws at a member, the record is damaged.
auto ReadVersioned(std::string_view what, int64_t newest_known, std::string_view stored,
                   const auto& read) -> decltype(read(Json())) try {
  const Json record = Json::parse(stored);
  TRY(CheckFormatVersion(what, record.at("version"), newest_known));
  return read(record);
} catch (const Json::exception&) {
  // The library's message could quote a secret.
  return Fail(Errc::kDamaged, "{} is damaged", what);
}

}  // namespace freshet
