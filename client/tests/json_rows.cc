#include "json_rows.h"

#include <boost/algorithm/hex.hpp>

namespace agent {
namespace {

using fluss::TypeId;

// Gives a map's key or value the setters of a row's field.
struct MapPart {
  void SetNull(size_t) { map.SetValueNull(); }
  void SetBool(size_t i, bool v) { i == 0 ? map.SetKeyBool(v) : map.SetValueBool(v); }
  void SetInt32(size_t i, int32_t v) { i == 0 ? map.SetKeyInt32(v) : map.SetValueInt32(v); }
  void SetInt64(size_t i, int64_t v) { i == 0 ? map.SetKeyInt64(v) : map.SetValueInt64(v); }
  void SetFloat32(size_t i, float v) { i == 0 ? map.SetKeyFloat32(v) : map.SetValueFloat32(v); }
  void SetFloat64(size_t i, double v) { i == 0 ? map.SetKeyFloat64(v) : map.SetValueFloat64(v); }
  void SetString(size_t i, const std::string& v) {
    i == 0 ? map.SetKeyString(v) : map.SetValueString(v);
  }
  void SetDecimal(size_t i, const std::string& v) {
    i == 0 ? map.SetKeyDecimal(v) : map.SetValueDecimal(v);
  }
  void SetBytes(size_t i, const std::vector<uint8_t>& v) {
    i == 0 ? map.SetKeyBytes(v) : map.SetValueBytes(v);
  }
  void SetDate(size_t i, fluss::Date v) { i == 0 ? map.SetKeyDate(v) : map.SetValueDate(v); }
  void SetTime(size_t i, fluss::Time v) { i == 0 ? map.SetKeyTime(v) : map.SetValueTime(v); }
  void SetTimestampNtz(size_t i, fluss::Timestamp v) {
    i == 0 ? map.SetKeyTimestamp(v) : map.SetValueTimestamp(v);
  }
  void SetArray(size_t, fluss::ArrayWriter&& v) { map.SetValueArray(std::move(v)); }
  void SetMap(size_t, fluss::MapWriter&& v) { map.SetValueMap(std::move(v)); }
  void SetRow(size_t, fluss::GenericRow&& v) { map.SetValueRow(std::move(v)); }

  fluss::MapWriter map;
};

template <typename Writer>
void Set(Writer& to, size_t i, const fluss::DataType& type, const Json& json) {
  using enum TypeId;
  const TypeId id = type.id();
  if (json.is_null()) {
    to.SetNull(i);
  } else if (id == Boolean) {
    to.SetBool(i, json);
  } else if (id <= Int) {
    to.SetInt32(i, json);
  } else if (id == BigInt) {
    to.SetInt64(i, json);
  } else if (id == Float) {
    to.SetFloat32(i, json);
  } else if (id == Double) {
    to.SetFloat64(i, json);
  } else if (id == String || id == Char) {
    to.SetString(i, json);
  } else if (id == Decimal) {
    to.SetDecimal(i, json);
  } else if (id == Bytes || id == Binary) {
    std::vector<uint8_t> bytes;
    boost::algorithm::unhex(json.get<std::string>(), std::back_inserter(bytes));
    to.SetBytes(i, bytes);
  } else if (id == Date) {
    to.SetDate(i, fluss::Date::FromDays(json));
  } else if (id == Time) {
    to.SetTime(i, fluss::Time::FromMillis(json));
  } else if (id == Timestamp || id == TimestampLtz) {
    to.SetTimestampNtz(i, fluss::Timestamp::FromMillisNanos(json[0], json[1]));
  } else if (id == Array) {
    fluss::ArrayWriter array(json.size(), *type.element_type());
    for (size_t n = 0; n < json.size(); ++n) Set(array, n, *type.element_type(), json[n]);
    to.SetArray(i, std::move(array));
  } else if (id == Map) {
    MapPart part{{json.size(), *type.key_type(), *type.value_type()}};
    for (const Json& entry : json) {
      Set(part, 0, *type.key_type(), entry[0]);
      Set(part, 1, *type.value_type(), entry[1]);
      part.map.Commit();
    }
    to.SetMap(i, std::move(part.map));
  } else {
    fluss::GenericRow row;
    for (size_t n = 0; n < json.size(); ++n) Set(row, n, *type.field_type(n), json[n]);
    to.SetRow(i, std::move(row));
  }
}

Json Show(const fluss::Value& value) {
  using enum TypeId;
  const TypeId id = value.Type();
  if (value.IsNull()) return nullptr;
  if (id == Boolean) return value.GetBool();
  if (id <= Int) return value.GetInt32();
  if (id == BigInt) return value.GetInt64();
  if (id == Float) return value.GetFloat32();
  if (id == Double) return value.GetFloat64();
  if (id == String || id == Char) return value.GetString();
  if (id == Decimal) return value.GetDecimalString();
  if (id == Bytes || id == Binary)
    return boost::algorithm::hex_lower(std::string(std::from_range, value.GetBytes()));
  if (id == Date) return value.GetDate().days_since_epoch;
  if (id == Time) return value.GetTime().millis_since_midnight;
  if (id < Array)
    return {value.GetTimestamp().epoch_millis, value.GetTimestamp().nano_of_millisecond};
  Json members = Json::array();
  for (size_t i = 0; i < (id == Row ? value.FieldCount() : value.Size()); ++i) {
    if (id == Map) {
      members.push_back(Json::array({Show(value.KeyAt(i)), Show(value.ValueAt(i))}));
    } else {
      members.push_back(Show(id == Row ? value.Field(i) : value.At(i)));
    }
  }
  return members;
}

}  // namespace

void SetField(fluss::GenericRow& row, size_t index, const fluss::DataType& type, const Json& json) {
  Set(row, index, type, json);
}

Json Show(const fluss::RowView& row) {
  Json fields = Json::array();
  for (size_t i = 0; i < row.FieldCount(); ++i) fields.push_back(Show(row.GetValue(i)));
  return fields;
}

}  // namespace agent
