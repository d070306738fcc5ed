#include "cdc/sinks/messages.h"

#include <boost/algorithm/string/replace.hpp>

#include "sql/json_text.h"
#include "sql/lexer.h"
#include "sql/text/value_texts.h"

namespace freshet::cdc {
namespace {

std::string Quoted(std::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

std::string CsvField(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return QuoteName(text);
}

// The members of a Kafka Connect schema for the values as they are written, whose times are text.
std::string ConnectType(const DataType& type) {
  using enum TypeKind;
  if (type.kind == kArray)
    return fmt::format(R"("type":"array","items":{{{}}},"optional":true)",
                       ConnectType(type.children[0].type));
  if (type.kind == kDecimal)
    return fmt::format(
        R"("type":"bytes","optional":true,"name":"org.apache.kafka.connect.data.Decimal",)"
        R"("version":1,"parameters":{{"scale":"{}","connect.decimal.precision":"{}"}})",
        type.scale, type.precision);
  static constexpr std::array kNames{"boolean", "int16",  "int16",  "int32", "int64", "float",
                                     "double",  "string", "string", "bytes", "bytes"};
  return fmt::format(R"("type":"{}","optional":true)",
                     type.kind <= kBytes ? kNames[std::to_underlying(type.kind)] : "string");
}

std::string ConnectSchema(std::span<const Field> columns) {
  const auto fields =
      columns | std::views::transform([](const Field& column) {
        return fmt::format(R"({{{},"field":{}}})", ConnectType(column.type), Quoted(column.name));
      });
  return fmt::format(
      R"({{"type":"struct","fields":[{0}"before"}},{0}"after"}}],"optional":false}})",
      fmt::format(R"({{"type":"struct","fields":[{}],"optional":true,"field":)",
                  fmt::join(fields, ",")));
}

}  // namespace

Messages::Messages(const Destination& to, const Options& sink)
    : to_(to),
      csv_key_(sink.Text("key.format") == "csv"),
      canal_(sink.Text("value.format") == "canal_json") {
  const std::string id = format_as(to.name);
  key_start_ = csv_key_ ? CsvField(id) : R"({"TableId":)" + Quoted(id);
  if (canal_) {
    const auto names =
        to.key | std::views::transform([&](size_t i) { return Quoted(to.columns[i].name); });
    value_end_ = fmt::format(R"(,"database":{},"table":{},"pkNames":[{}]}})",
                             Quoted(to.name.schema), Quoted(to.name.table), fmt::join(names, ","));
    return;
  }
  value_end_ = fmt::format(R"(,"source":{{"db":{},"table":{}}}}})", Quoted(to.name.schema),
                           Quoted(to.name.table));
  if (sink.Flag("debezium-json.include-schema.enabled", false)) {
    value_start_ = fmt::format(R"({{"schema":{},"payload":)", ConnectSchema(to.columns));
    value_end_ += '}';
  }
}

Status Messages::WriteKey(std::span<const Value> row, std::string& out) const {
  out += key_start_;
  for (const size_t i : to_.key) {
    const Field& column = to_.columns[i];
    out += ',';
    if (csv_key_) {
      std::string text;
      if (!row[i].null) AppendText(column.type, row[i], {}, text);
      out += CsvField(text);
    } else {
      AppendJsonString(column.name, out);
      TRY(AppendJson(column.type, row[i], {}, out += ':'));
    }
  }
  if (!csv_key_) out += '}';
  return {};
}

Status Messages::WriteRow(std::span<const Value> row, std::string& out) const {
  if (row.empty()) return out += "null", Status();
  if (canal_) out += '[';
  TRY(AppendJsonObject(to_.columns, row, {}, out));
  if (canal_) out += ']';
  return {};
}

Status Messages::WriteValue(const Change& change, std::string& out) const {
  const auto op = std::to_underlying(change.op);
  const bool known = change.op == Op::kUpdate && std::ranges::none_of(change.before, IsAbsent);
  const bool old = known || (change.op == Op::kDelete && !canal_);
  out.append(value_start_).append(canal_ ? R"({"old":)" : R"({"before":)");
  TRY(WriteRow(old ? change.before : std::span<Value>(), out));
  out += canal_ ? R"(,"data":)" : R"(,"after":)";
  TRY(WriteRow(canal_ ? change.row() : change.after, out));
  out.append(canal_ ? R"(,"type":")" : R"(,"op":")")
      .append(canal_ ? std::array{"INSERT", "UPDATE", "DELETE"}[op] : std::array{"c", "u", "d"}[op])
      .append(1, '"')
      .append(value_end_);
  return {};
}

}  // namespace freshet::cdc
