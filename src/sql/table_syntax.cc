#include "sql/table_syntax.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "base/units.h"
#include "catalog/lake_choice.h"
#include "sql/session.h"

namespace freshet {
namespace {

using enum TypeKind;

constexpr int kMaxDepth = 32;

constexpr auto kTypeNames = std::to_array<std::pair<std::string_view, TypeKind>>({
    {"BOOLEAN", kBoolean},
    {"BOOL", kBoolean},
    {"TINYINT", kTinyInt},
    {"SMALLINT", kSmallInt},
    {"INT", kInt},
    {"INTEGER", kInt},
    {"BIGINT", kBigInt},
    {"FLOAT", kFloat},
    {"REAL", kFloat},
    {"DOUBLE PRECISION", kDouble},
    {"DOUBLE", kDouble},
    {"CHAR", kChar},
    {"STRING", kString},
    {"VARCHAR", kString},
    {"TEXT", kString},
    {"BINARY", kBinary},
    {"BYTES", kBytes},
    {"VARBINARY", kBytes},
    {"BLOB", kBytes},
    {"DECIMAL", kDecimal},
    {"DEC", kDecimal},
    {"NUMERIC", kDecimal},
    {"DATE", kDate},
    {"TIME", kTime},
    {"TIMESTAMP", kTimestamp},
    {"DATETIME", kTimestamp},
    {"TIMESTAMP_LTZ", kTimestampLtz},
    {"TIMESTAMPTZ", kTimestampLtz},
    {"ARRAY", kArray},
    {"MAP", kMap},
    {"ROW", kRow},
    {"STRUCT", kRow},
});

Result<DataType> ParseTypeAt(Parser& parser, int depth);

Status ParseMembers(Parser& parser, DataType& type, int depth) {
  const bool round = parser.Accept("(");
  if (!round) TRY(parser.Expect("<"));
  for (bool more = true; more;) {
    Field& member = type.children.emplace_back();
    if (type.kind == kRow) member.name = TRY(parser.Name());
    if (type.kind == kRow) parser.Accept(":");
    member.type = TRY(ParseTypeAt(parser, depth + 1));
    if (type.kind == kRow && parser.next().kind == Token::Kind::kLiteral)
      member.comment = parser.Take().Unquoted();
    more = type.kind == kMap && type.children.size() == 1;
    if (more) TRY(parser.Expect(","));
    if (type.kind == kRow) more = parser.Accept(",");
  }
  return parser.Expect(round ? ")" : ">");
}

Status ParseParameters(Parser& parser, DataType& type) {
  const bool timed = type.kind >= kTime;
  if (type.kind == kChar || type.kind == kBinary) type.length = 1;
  if (type.kind == kDecimal) type.precision = 10;
  if (timed && type.kind != kTime) type.precision = 6;
  if (parser.Accept("(")) {
    if (type.kind == kDecimal) {
      type.precision = TRY(parser.Integer(1, 38));
      if (parser.Accept(",")) type.scale = TRY(parser.Integer(0, type.precision));
    } else if (timed) {
      type.precision = TRY(parser.Integer(0, 9));
    } else if (const int32_t length = TRY(parser.Integer(1, INT32_MAX)); type.length > 0) {
      type.length = length;
    }
    TRY(parser.Expect(")"));
  }
  if (timed) parser.Accept("WITHOUT TIME ZONE");
  if (type.kind == kTimestamp &&
      (parser.Accept("WITH LOCAL TIME ZONE") || parser.Accept("WITH TIME ZONE")))
    type.kind = kTimestampLtz;
  return {};
}

Result<DataType> ParseTypeAt(Parser& parser, int depth) {
  const auto* const named = std::ranges::find_if(
      kTypeNames, [&](const auto& entry) { return parser.Accept(entry.first); });
  if (named == kTypeNames.end())
    return parser.Expected("a type, such as BIGINT, STRING, DECIMAL(10, 2) or TIMESTAMP");
  DataType type{named->second};
  for (bool first = true;; first = false) {
    if (depth > kMaxDepth)
      return Fail(Errc::kInvalidTable, "types nest more than {} deep", kMaxDepth);
    if (first)
      TRY(type.nested() ? ParseMembers(parser, type, depth) : ParseParameters(parser, type));
    type.nullable = parser.Accept("NULL") || !parser.Accept("NOT NULL");
    if (!parser.Accept("ARRAY") && !parser.Accept("[ ]")) return type;
    type = {.kind = kArray, .children = {{.type = type}}};
    ++depth;
  }
}

Status SetKey(TableDescriptor& table, std::vector<std::string> names) {
  if (!table.schema.primary_key.empty())
    return Fail(Errc::kInvalidTable, "a table can have only one primary key");
  table.schema.primary_key = std::move(names);
  return {};
}

Status ParseElement(Parser& parser, TableDescriptor& table) {
  if (parser.Accept("CONSTRAINT")) TRY(parser.Name());
  if (parser.Sees("WATERMARK FOR"))
    return Fail(Errc::kUnsupported,
                "a watermark belongs to Flink; create the table there, or leave it out");
  if (parser.Accept("PRIMARY KEY")) {
    TRY(SetKey(table, TRY(parser.Names())));
    parser.Accept("NOT ENFORCED");
    return {};
  }
  bool in_key = false;
  table.schema.columns.push_back(TRY(ParseColumn(parser, in_key)));
  return in_key ? SetKey(table, {table.schema.columns.back().name}) : Status();
}

Status ParseDistribution(Parser& parser, TableDescriptor& table) {
  if (!parser.Accept("BY RANDOM") && (parser.Accept("BY HASH") || parser.Accept("BY")))
    table.bucket_key = TRY(parser.Names());
  const bool flink = parser.Accept("INTO");
  if (flink || parser.Accept("BUCKETS")) table.bucket_count = TRY(parser.Integer(1, INT32_MAX));
  return flink ? parser.Expect("BUCKETS") : Status();
}

void Respell(const Schema& schema, std::string& name) {
  if (const auto found = FindField(schema.columns, name)) name = schema.columns[*found].name;
}

void TakeAggregate(Properties& options, Field& column) {
  const std::string prefix = "fields." + column.name + ".";
  const auto function = options.extract(prefix + "agg");
  if (!function) return;
  column.aggregate = {function.mapped()};
  const std::string own = prefix + function.mapped() + ".";
  std::erase_if(options, [&](const auto& option) {
    if (option.first.starts_with(own))
      column.aggregate->parameters[option.first.substr(own.size())] = option.second;
    return option.first.starts_with(own);
  });
}

std::string NameList(const std::vector<std::string>& names) {
  return fmt::format("({})", fmt::join(names | std::views::transform(Backquoted), ", "));
}

DataType WithQuotedNames(DataType type) {
  for (Field& member : type.children)
    member = {Backquoted(member.name), WithQuotedNames(member.type)};
  return type;
}

}  // namespace

Result<DataType> ParseType(Parser& parser) { return ParseTypeAt(parser, 0); }

Result<Field> ParseColumn(Parser& parser, bool& in_key) {
  Field column{TRY(parser.Name())};
  if (parser.Sees("AS"))
    return Fail(Errc::kUnsupported, "column '{}': computed columns belong to Flink", column.name);
  column.type = TRY(ParseType(parser));
  for (;;) {
    if (parser.Accept("PRIMARY KEY")) {
      in_key = true;
      parser.Accept("NOT ENFORCED");
    } else if (parser.Accept("NOT NULL")) {
      column.type.nullable = false;
    } else if (parser.Accept("COMMENT")) {
      column.comment = TRY(parser.Literal());
    } else if (!parser.Accept("DEFAULT NULL")) {
      if (!parser.Sees("DEFAULT")) return column;
      return Fail(Errc::kUnsupported,
                  "column '{}': a column cannot have a default; a load's `columns` can fill it",
                  column.name);
    }
  }
}

Result<TableDescriptor> ParseTableDefinition(Parser& parser, Properties& options) {
  TableDescriptor table;
  if (parser.Accept("(")) {
    do {
      TRY(ParseElement(parser, table));
    } while (parser.Accept(",") && !parser.Sees(")"));
    TRY(parser.Expect(")"));
  }
  for (;;) {
    if (parser.Accept("COMMENT")) {
      table.comment = TRY(parser.Literal());
    } else if (parser.Accept("PARTITIONED BY")) {
      table.partition_key = TRY(parser.Names());
    } else if (parser.Accept("UNIQUE KEY")) {
      TRY(SetKey(table, TRY(parser.Names())));
    } else if (parser.Accept("DUPLICATE KEY")) {
      TRY(parser.Names());
    } else if (parser.Accept("DISTRIBUTED")) {
      TRY(ParseDistribution(parser, table));
    } else if (parser.Accept("WITH") || parser.Accept("PROPERTIES")) {
      options.merge(TRY(parser.Options()));
    } else {
      return table;
    }
  }
}

Status ApplyOptions(Properties options, TableDescriptor& table) {
  Schema& schema = table.schema;
  for (Field& column : schema.columns) TakeAggregate(options, column);
  for (auto& [name, value] : options) {
    if (name == "bucket.num") {
      const Result<int64_t> count = ParseInteger(value, 1, INT32_MAX);
      if (!count) return Fail(Errc::kInvalidConfig, "bucket.num: {}", count.error().message);
      table.bucket_count = *count;
    } else if (name == "bucket.key") {
      table.bucket_key = SplitList(value);
    } else if (name == "auto-increment.fields") {
      Respell(schema, schema.auto_increment_column.emplace(value));
    } else if (name == "function_column.sequence_col") {
      Respell(schema, table.properties[kSequenceProperty] = value);
    } else if (name == "function_column.sequence_type") {
      Parser type(value);
      schema.columns.push_back({std::string(kSequenceColumn), TRY(ParseType(type))});
      table.properties[kSequenceProperty] = kSequenceColumn;
    } else if (name.starts_with("bucket") || name.starts_with("fields.") ||
               name.starts_with("function_column.")) {
      return Fail(Errc::kInvalidConfig,
                  "the option '{}' is unknown, or names no column; see bucket.num, bucket.key, "
                  "fields.COLUMN.agg and function_column.sequence_col",
                  name);
    } else {
      (name.starts_with("table.") ? table.properties : table.custom_properties)[name] = value;
    }
  }
  for (auto* names : {&schema.primary_key, &table.partition_key, &table.bucket_key}) {
    for (std::string& name : *names) Respell(schema, name);
  }
  if (schema.primary_key.empty()) table.properties.try_emplace(kKeepRowsProperty, "true");
  return {};
}

std::string ToCreateStatement(const TablePath& path, const TableDescriptor& table) {
  const auto comment = [](const std::optional<std::string>& text) {
    return text ? " COMMENT " + QuoteText(*text) : "";
  };
  Properties options = DeclaredProperties(table.properties);
  options.insert_range(table.custom_properties);
  if (table.bucket_count) options["bucket.num"] = fmt::to_string(*table.bucket_count);
  if (!table.bucket_key.empty()) options["bucket.key"] = boost::join(table.bucket_key, ",");
  if (table.schema.auto_increment_column)
    options["auto-increment.fields"] = *table.schema.auto_increment_column;
  if (table.schema.primary_key.empty()) options.try_emplace(kKeepRowsProperty, "false");

  std::vector<std::string> elements;
  for (const Field& column : table.schema.columns) {
    elements.push_back(fmt::format("{} {}{}", Backquoted(column.name),
                                   ToString(WithQuotedNames(column.type)),
                                   comment(column.comment)));
    if (!column.aggregate) continue;
    options["fields." + column.name + ".agg"] = column.aggregate->function;
    for (const auto& [name, value] : column.aggregate->parameters)
      options[fmt::format("fields.{}.{}.{}", column.name, column.aggregate->function, name)] =
          value;
  }
  if (!table.schema.primary_key.empty())
    elements.push_back("PRIMARY KEY " + NameList(table.schema.primary_key) + " NOT ENFORCED");
  const auto assignment = [](const auto& option) {
    const bool secret =
        std::ranges::any_of(std::array{"password", "secret", "token", "credential"},
                            [&](const char* word) { return boost::icontains(option.first, word); });
    return QuoteText(option.first) + " = " + QuoteText(secret ? "******" : option.second);
  };
  return fmt::format(
      "CREATE TABLE {}.{} (\n  {}\n){}{} WITH (\n  {}\n)", Backquoted(path.database),
      Backquoted(path.table), fmt::join(elements, ",\n  "), comment(table.comment),
      table.partition_key.empty() ? "" : " PARTITIONED BY " + NameList(table.partition_key),
      fmt::join(options | std::views::transform(assignment), ",\n  "));
}

}  // namespace freshet
