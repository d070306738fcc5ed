#include "cdc/mysql/values.h"

#include <iconv.h>
#include <mysql.h>

#include "cdc/mysql/connection.h"
#include "cdc/mysql/documents.h"
#include "cdc/source_text.h"
#include "format/decimal.h"
#include "format/row.h"
#include "format/slots.h"
#include "sql/lexer.h"

namespace freshet::cdc::mysql {
namespace {

using enum TypeKind;

constexpr uint8_t kVector = 242;

uint64_t Little(std::string_view bytes) {
  uint64_t number = 0;
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

int64_t Big(std::string_view bytes) {
  return std::ranges::fold_left(bytes, int64_t{0},
                                [](int64_t number, uint8_t byte) { return number << 8 | byte; });
}

size_t IntegerWidth(uint8_t type) {
  const size_t i = std::string_view("\1\2\x09\3\x08").find(static_cast<char>(type));
  return i == std::string_view::npos ? 0 : std::array{1, 2, 3, 4, 8}[i];
}

std::string IconvName(const std::string& charset) {
  static const Properties kNames{
      {"latin1", "CP1252"},     {"ucs2", "UCS-2BE"},       {"utf16", "UTF-16BE"},
      {"utf16le", "UTF-16LE"},  {"utf32", "UTF-32BE"},     {"latin2", "ISO-8859-2"},
      {"latin5", "ISO-8859-9"}, {"latin7", "ISO-8859-13"}, {"koi8r", "KOI8-R"},
      {"koi8u", "KOI8-U"},      {"euckr", "CP949"},        {"ujis", "EUC-JP"},
      {"eucjpms", "EUC-JP-MS"}, {"tis620", "TIS-620"},     {"macroman", "MACINTOSH"},
      {"hp8", "HP-ROMAN8"}};
  return kNames.contains(charset) ? kNames.at(charset) : charset;
}

}  // namespace

Stored Stored::Read(uint8_t type, ByteReader& in) {
  Stored stored{type};
  switch (type) {
    case MYSQL_TYPE_BLOB:
    case MYSQL_TYPE_JSON:
    case MYSQL_TYPE_GEOMETRY:
    case kVector:
      stored.prefix = in.Get<uint8_t>();
      break;
    case MYSQL_TYPE_FLOAT:
    case MYSQL_TYPE_DOUBLE:
    case MYSQL_TYPE_TIME2:
    case MYSQL_TYPE_DATETIME2:
    case MYSQL_TYPE_TIMESTAMP2:
      stored.first = in.Get<uint8_t>();
      break;
    case MYSQL_TYPE_VARCHAR:
      stored.prefix = in.Get<uint16_t>() > UINT8_MAX ? 2 : 1;
      break;
    case MYSQL_TYPE_STRING:
      // The real type, in which two bits are those of a CHAR's length above 255.
      stored.first = in.Get<uint8_t>();
      stored.second = in.Get<uint8_t>();
      stored.type = stored.first | 0x30;
      if (stored.type == MYSQL_TYPE_STRING) stored.prefix = stored.first == stored.type ? 1 : 2;
      break;
    case MYSQL_TYPE_BIT:
    case MYSQL_TYPE_NEWDECIMAL:
      stored.first = in.Get<uint8_t>();
      stored.second = in.Get<uint8_t>();
      break;
    default:
      break;
  }
  return stored;
}

ColumnReader::ColumnReader(const Shape& shape, size_t column, const Options& source)
    : field_(&shape.columns[column]),
      native_(&shape.natives[column]),
      utf8_(native_->charset.starts_with("utf8") || native_->charset == "ascii"),
      compact_json_(source.Flag("use.legacy.json.format", true)) {
  static const std::map<std::string, Form> kForms{
      {"bit", Form::kBits},  {"enum", Form::kEnum},         {"set", Form::kSet},
      {"json", Form::kJson}, {"geometry", Form::kGeometry}, {"decimal", Form::kNumber}};
  const TypeKind kind = field_->type.kind;
  if (kind >= kDate) form_ = Form::kTime;
  if (kind == kChar || kind == kString) form_ = Form::kText;
  if (kind == kBinary || kind == kBytes) form_ = Form::kBytes;
  if (kForms.contains(native_->type)) form_ = kForms.at(native_->type);
}

std::vector<ColumnReader> ReadersOf(const Shape& shape, const Options& source) {
  std::vector<ColumnReader> readers;
  readers.reserve(shape.columns.size());
  for (size_t i = 0; i < shape.columns.size(); ++i) readers.emplace_back(shape, i, source);
  return readers;
}

std::string ColumnReader::Expression() const {
  const std::string name = Backquoted(field_->name);
  if (native_->type == "float" || native_->type == "double") return name + " + 0E0";
  // ZEROFILL would pad it.
  return native_->type == "decimal" && native_->is_unsigned ? name + " + 0" : name;
}

Value ColumnReader::Labels(std::span<const std::string_view> labels, Arena& arena) const {
  ArrayWriter array(field_->type.children[0].type, labels.size());
  for (const std::string_view label : labels) array.Add(Value::Bytes(label));
  return Value::Bytes(arena.Keep(std::move(array).Finish()));
}

Result<Value> ColumnReader::FromBytes(std::string_view bytes, Arena& arena) const {
  const DataType& type = field_->type;
  if (form_ == Form::kGeometry) return Value::Bytes(arena.Keep(TRY(GeometryText(bytes))));
  if (type.kind == kBoolean) return Value::Number(Big(bytes) & 1);
  // The log leaves out the zeros that pad it.
  if (type.kind == kBinary && std::cmp_less(bytes.size(), type.length))
    return Value::Bytes(arena.Keep(std::string(bytes).append(type.length - bytes.size(), '\0')));
  return Value::Bytes(arena.Keep(bytes));
}

Result<Value> ColumnReader::FromText(std::string_view text, Arena& arena) const {
  const DataType& type = field_->type;
  switch (form_) {
    case Form::kNumber:
      if (type.kind == kBoolean) return Value::Number(text == "0" ? 0 : 1);
      if (type.kind == kFloat) {
        const auto wide = std::bit_cast<double>(TRY(ReadText({kDouble}, text, arena)).number);
        return Value::Number(std::bit_cast<int32_t>(static_cast<float>(wide)));
      }
      return ReadText(type, type.kind == kString ? arena.Keep(text) : text, arena);
    case Form::kTime:
      if (type.kind == kTime) return ReadText(type, text, arena);
      return ReadText(type, text, arena).value_or(NoDate());
    case Form::kSet: {
      std::vector<std::string_view> labels;
      for (const auto label : std::views::split(text, ',')) labels.emplace_back(label);
      return Labels(labels, arena);
    }
    case Form::kJson:
      return Value::Bytes(arena.Keep(compact_json_ ? WithoutBlanks(text) : text));
    default:
      return FromBytes(text, arena);
  }
}

bool ColumnReader::Accepts(const Stored& stored) const {
  static const std::map<std::string, uint8_t> kTypes{{"tinyint", MYSQL_TYPE_TINY},
                                                     {"smallint", MYSQL_TYPE_SHORT},
                                                     {"mediumint", MYSQL_TYPE_INT24},
                                                     {"int", MYSQL_TYPE_LONG},
                                                     {"bigint", MYSQL_TYPE_LONGLONG},
                                                     {"float", MYSQL_TYPE_FLOAT},
                                                     {"double", MYSQL_TYPE_DOUBLE},
                                                     {"decimal", MYSQL_TYPE_NEWDECIMAL},
                                                     {"bit", MYSQL_TYPE_BIT},
                                                     {"year", MYSQL_TYPE_YEAR},
                                                     {"date", MYSQL_TYPE_DATE},
                                                     {"time", MYSQL_TYPE_TIME2},
                                                     {"datetime", MYSQL_TYPE_DATETIME2},
                                                     {"timestamp", MYSQL_TYPE_TIMESTAMP2},
                                                     {"enum", MYSQL_TYPE_ENUM},
                                                     {"set", MYSQL_TYPE_SET},
                                                     {"json", MYSQL_TYPE_JSON},
                                                     {"geometry", MYSQL_TYPE_GEOMETRY}};
  if (kTypes.contains(native_->type)) return stored.type == kTypes.at(native_->type);
  return stored.prefix > 0 && stored.type != MYSQL_TYPE_JSON && stored.type != MYSQL_TYPE_GEOMETRY;
}

Value ColumnReader::Integer(uint64_t bits, size_t width, Arena& arena) const {
  const DataType& type = field_->type;
  if (type.kind == kBoolean) return Value::Number(bits == 0 ? 0 : 1);
  if (std::string space; type.kind == kDecimal) return arena.Keep(DecimalValue(type, bits, space));
  const size_t spare = native_->is_unsigned ? 0 : 64 - 8 * width;
  return Value::Number(static_cast<int64_t>(bits << spare) >> spare);
}

Result<Value> ColumnReader::MomentFromLog(const Stored& stored, ByteReader& in) const {
  const DataType& type = field_->type;
  if (stored.type == MYSQL_TYPE_DATE) {
    const uint64_t packed = Little(in.Take(3));
    return DaysOf(static_cast<int>(packed >> 9), packed >> 5 & 15, packed & 31)
        .transform(Value::Number)
        .value_or(NoDate());
  }
  const size_t dated_size = stored.type == MYSQL_TYPE_TIMESTAMP2 ? 4 : 5;
  int64_t whole = Big(in.Take(stored.type == MYSQL_TYPE_TIME2 ? 3 : dated_size));
  const size_t width = std::min((stored.first + 1) / 2, 3);
  int64_t micros = Big(in.Take(width)) * std::array{0, 10'000, 100, 1}[width];
  if (stored.type == MYSQL_TYPE_TIMESTAMP2)
    return whole == 0 && micros == 0 ? NoDate() : MicrosValue(type, whole * 1'000'000 + micros);
  const bool time = stored.type == MYSQL_TYPE_TIME2;
  whole -= time ? 0x80'0000 : 0x80'0000'0000;
  micros += (((whole >> 12 & (time ? 1023 : 31)) * 60 + (whole >> 6 & 63)) * 60 + (whole & 63)) *
            1'000'000;
  constexpr int64_t kDay = 86'400'000'000;
  if (time && (whole < 0 || micros > kDay))
    return Fail(Errc::kMalformed, "a TIME is negative, or more than a day");
  if (time) return Value::Number(std::min(micros, kDay - 1) / 1000);
  return DaysOf(static_cast<int>((whole >> 22) / 13), (whole >> 22) % 13, whole >> 17 & 31)
      .transform([&](int64_t days) { return MicrosValue(type, days * kDay + micros); })
      .value_or(NoDate());
}

Result<std::string> ColumnReader::ToUtf8(std::string_view bytes) {
  if (!converter_) {
    iconv_t made = iconv_open("UTF-8", IconvName(native_->charset).c_str());
    if (std::bit_cast<intptr_t>(made) == -1)
      return Fail(Errc::kMalformed, "the character set {} cannot be converted", native_->charset);
    converter_.reset(made, iconv_close);
  }
  std::string text(bytes.size() * 4, '\0');
  char* from = const_cast<char*>(bytes.begin());
  char* to = text.data();
  size_t left = bytes.size();
  for (size_t room = text.size(); iconv(converter_.get(), &from, &left, &to, &room) == SIZE_MAX;
       --left, room -= 2) {
    // MySQL gives the five bytes that Windows leaves unused the code points of their numbers.
    if (native_->charset != "latin1")
      return Fail(Errc::kMalformed, "a text is not valid {}", native_->charset);
    *to++ = '\xC2';
    *to++ = *from++;
  }
  text.resize(to - text.data());
  return text;
}

Result<Value> ColumnReader::FromLog(const Stored& stored, ByteReader& in, Arena& arena) {
  const DataType& type = field_->type;
  if (stored.prefix > 0) {
    const std::string_view bytes = in.Take(Little(in.Take(stored.prefix)));
    if (form_ == Form::kJson) return FromText(TRY(JsonText(bytes)), arena);
    if (form_ != Form::kText || utf8_ || (native_->charset == "latin1" && IsAscii(bytes)))
      return FromBytes(bytes, arena);
    return FromBytes(TRY(ToUtf8(bytes)), arena);
  }
  if (const size_t width = IntegerWidth(stored.type); width > 0)
    return Integer(Little(in.Take(width)), width, arena);
  const std::vector<std::string>& labels = native_->labels;
  switch (stored.type) {
    case MYSQL_TYPE_FLOAT: {
      const auto single = in.Get<float>();
      return Value::Number(type.kind == kFloat ? std::bit_cast<int32_t>(single)
                                               : std::bit_cast<int64_t>(double{single}));
    }
    case MYSQL_TYPE_DOUBLE:
      return Value::Number(in.Get<int64_t>());
    case MYSQL_TYPE_NEWDECIMAL:
      return FromText(TRY(DecimalText(in, stored.first, stored.second)), arena);
    case MYSQL_TYPE_YEAR: {
      const int year = in.Get<uint8_t>();
      return Value::Number(year == 0 ? 0 : 1900 + year);
    }
    case MYSQL_TYPE_BIT:
      return FromBytes(in.Take(stored.second + (stored.first > 0 ? 1 : 0)), arena);
    case MYSQL_TYPE_ENUM: {
      const uint64_t number = Little(in.Take(stored.second));
      if (number > labels.size()) return Fail(Errc::kMalformed, "its ENUM has no label {}", number);
      return Value::Bytes(number == 0 ? "" : arena.Keep(labels[number - 1]));
    }
    case MYSQL_TYPE_SET: {
      const uint64_t bits = Little(in.Take(stored.second));
      if (std::cmp_greater(std::bit_width(bits), labels.size()))
        return Fail(Errc::kMalformed, "its SET has no label {}", std::bit_width(bits));
      std::vector<std::string_view> chosen;
      for (uint64_t rest = bits; rest != 0; rest &= rest - 1)
        chosen.emplace_back(labels[std::countr_zero(rest)]);
      return Labels(chosen, arena);
    }
    default:
      return MomentFromLog(stored, in);
  }
}

}  // namespace freshet::cdc::mysql
