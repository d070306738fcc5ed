#include "testing/random_rows.h"

#include <deque>

#include "format/row.h"
#include "format/slots.h"

namespace freshet {
namespace {

using enum TypeKind;

class Maker {
 public:
  Maker(RowFormat format, std::mt19937_64& random) : format_(format), random_(random) {}

  std::string Row(std::span<const Field> fields) {
    std::vector<Value> values;
    for (const Field& field : fields) values.push_back(Make(field.type));
    std::string row;
    EncodeRow(format_, fields, values, row);
    return row;
  }

 private:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  int64_t Within(int64_t limit) { return Below(2 * limit) - limit; }
  int64_t Signed(size_t width) {
    return static_cast<int64_t>(random_()) >> (64 - 1 - Below(8 * static_cast<int64_t>(width)));
  }
  int32_t Nanos(const DataType& type) {
    return static_cast<int32_t>(type.precision > 6 ? Below(1'000'000) : Below(1000) * 1000);
  }
  Value Keep(std::string bytes) { return Value::Bytes(kept_.emplace_back(std::move(bytes))); }

  Value Text(int64_t size) {
    std::string text(size, '\0');
    for (char& letter : text) letter = static_cast<char>('a' + Below(26));
    return Keep(std::move(text));
  }

  std::string Array(const DataType& element, int64_t size) {
    ArrayWriter array(element, size);
    for (int64_t i = 0; i < size; ++i) array.Add(Make(element));
    return std::move(array).Finish();
  }

  Value Make(const DataType& type) {
    if (type.nullable && Below(5) == 0) return {};
    switch (type.kind) {
      case kBoolean:
        return Value::Number(Below(2));
      case kChar:
      case kBinary:
        return Text(type.length);
      case kString:
      case kBytes:
        return Text(Below(20));
      case kDecimal:
        if (!IsWideDecimal(type)) return Value::Number(Within(1'000'000));
        return Keep(WideDecimalBytes(__int128{Signed(8)} * 1000));
      case kTime:
        return Value::Number(Below(86'400'000));
      case kTimestamp:
      case kTimestampLtz:
        return {.null = false,
                .nanos = HasNanos(type) ? Nanos(type) : 0,
                .number = Within(4'000'000'000'000)};
      case kArray:
        return Keep(Array(type.children[0].type, Below(4)));
      case kMap: {
        const int64_t size = Below(3);
        const std::string keys = Array(type.children[0].type, size);
        return Keep(EncodeMap(keys, Array(type.children[1].type, size)));
      }
      case kRow:
        return Keep(Row(type.children));
      default:
        return Value::Number(Signed(NumberWidth(type)));
    }
  }

  RowFormat format_;
  std::mt19937_64& random_;
  std::deque<std::string> kept_;
};

}  // namespace

std::string RandomRow(RowFormat format, std::span<const Field> fields, std::mt19937_64& random) {
  return Maker(format, random).Row(fields);
}

}  // namespace freshet
