#include "load/load_options.h"

#include <boost/algorithm/string.hpp>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "format/row.h"
#include "sql/parser.h"

namespace freshet {
namespace {

// Other names of our options, from StarRocks and from later releases of Doris.
constexpr auto kOptionAliases = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"compression", "compress_type"},
     {"partial_update", "partial_columns"},
     {"row_delimiter", "line_delimiter"},
     {"skip_header", "skip_lines"},
     {"time_zone", "timezone"}});

Result<Properties> WithoutAliases(Properties headers) {
  for (const auto& [alias, name] : kOptionAliases) {
    const auto given = headers.extract(std::string(alias));
    if (given.empty() || given.mapped().empty()) continue;
    std::string& value = headers[std::string(name)];
    if (!value.empty() && !boost::iequals(value, given.mapped()))
      return Fail(Errc::kInvalidConfig, "{} and {} are one option, but differ", alias, name);
    value = given.mapped();
  }
  return headers;
}

// Refuses the options that would change what is stored in a way that a load here cannot.
Status CheckSupported(const std::string& name, const std::string& text) {
  const auto refuse = [](std::string_view advice) {
    return Fail(Errc::kUnsupported, "it is not supported; {}", advice);
  };
  if (name == "negative" && TRY(ParseBoolean(text)))
    return refuse("negate the values in `columns`");
  if (name == "temporary_partitions") return refuse("load into another table");
  if (name == "envelope") return refuse("pick the values with jsonpaths, and delete by merge_type");
  if (name == "sql") return refuse("map the input with `columns` and `where`");
  if (name.starts_with("file.") || name.starts_with("copy."))
    return refuse("it is an option of SelectDB's COPY INTO, so give a stream load's header");
  // These modes differ only in speed.
  if (name == "partial_update_mode") TRY(ParseChoice(text, {"row", "column", "auto"}));
  return {};
}

// Takes \t, \n, \r, \\ and \x01, which may have several bytes as in \x0102.
Result<std::string> Unescape(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    if (text.starts_with("\\\\x")) text.remove_prefix(1);
    if (boost::istarts_with(text, "\\x")) {
      text.remove_prefix(2);
      const size_t before = bytes.size();
      for (uint8_t byte = 0;
           text.size() >= 2 &&
           std::from_chars(text.begin(), text.begin() + 2, byte, 16).ptr == text.begin() + 2;
           text.remove_prefix(2))
        bytes += static_cast<char>(byte);
      if (bytes.size() == before)
        return Fail(Errc::kInvalidConfig, "\\x needs two hexadecimal digits");
    } else {
      const size_t escape = text.size() > 1 && text[0] == '\\'
                                ? std::string_view("tnr\\").find(text[1])
                                : std::string_view::npos;
      bytes += escape == std::string_view::npos ? text[0] : "\t\n\r\\"[escape];
      text.remove_prefix(escape == std::string_view::npos ? 1 : 2);
    }
  }
  return bytes;
}

Result<std::optional<char>> ParseByte(std::string_view text) {
  if (boost::iequals(text, "none")) return std::nullopt;
  const std::string bytes = TRY(Unescape(text));
  if (bytes.size() == 1) return bytes[0];
  return Fail(Errc::kInvalidConfig, "it must be one byte, or none");
}

std::vector<std::string> SplitNames(const std::string& text) {
  return SplitList(boost::erase_all_copy(text, "`"));
}

Status ParseColumns(std::string_view text, LoadOptions& options) {
  Parser parser(text);
  do {
    Parser item(TRY(parser.Expression()));
    const Result<std::string> name = item.Name();
    if (name && item.Accept("=")) {
      options.derived.emplace_back(*name, std::string(item.Rest()));
    } else {
      options.columns.emplace_back(name && item.End() ? *name : item.text());
    }
  } while (parser.Accept(","));
  return parser.End();
}

// `$.a[0]."b.c"` as a JSON pointer.
Result<std::string> ToPointer(std::string_view path) {
  const auto refuse = [&, whole = path] {
    return Fail(Errc::kInvalidConfig, "{:.200?} is not a path such as $.a.b[0]", whole);
  };
  if (!path.starts_with('$')) return refuse();
  std::string pointer;
  for (path.remove_prefix(1); !path.empty() && path != ".";) {
    if (path.starts_with(".[")) path.remove_prefix(1);
    const bool quoted = path.starts_with(".\"");
    const bool closed = quoted || path.starts_with('[');
    if (!closed && !path.starts_with('.')) return refuse();
    path.remove_prefix(quoted ? 2 : 1);
    const size_t end =
        closed ? path.find(quoted ? '"' : ']') : std::min(path.find_first_of(".["), path.size());
    if (end == std::string_view::npos || end == 0 || path.starts_with('*')) return refuse();
    pointer +=
        "/" + boost::replace_all_copy(
                  boost::replace_all_copy(std::string(path.substr(0, end)), "~", "~0"), "/", "~1");
    path.remove_prefix(end + (closed ? 1 : 0));
  }
  return pointer;
}

Status ParsePaths(const std::string& text, LoadOptions& options) {
  const auto paths = nlohmann::json::parse(text, nullptr, false);
  if (!paths.is_array() || !std::ranges::all_of(paths, &nlohmann::json::is_string))
    return Fail(Errc::kInvalidConfig, R"(it must be a JSON array such as ["$.id", "$.a.b"])");
  for (const auto& path : paths)
    options.json_paths.push_back(TRY(ToPointer(path.get<std::string>())));
  return {};
}

Status ParseFormat(const std::string& text, LoadOptions& options) {
  const size_t choice = TRY(ParseChoice(
      text, {"csv", "json", "parquet", "arrow", "csv_with_names", "csv_with_names_and_types"}));
  options.format = choice < 4 ? static_cast<InputFormat>(choice) : InputFormat::kCsv;
  options.header_lines = choice < 4 ? 0 : static_cast<int>(choice) - 3;
  return {};
}

Status ParseOption(const std::string& name, const std::string& text, LoadOptions& options) {
  TRY(CheckSupported(name, text));
  if (name == "format") return ParseFormat(text, options);
  if (name == "columns") return ParseColumns(text, options);
  if (name == "jsonpaths") return ParsePaths(text, options);
  if (name == "timezone") return options.rules.SetZone(text);
  if (name == "compress_type" || (name == "content-encoding" && text != "identity"))
    options.compression = boost::to_lower_copy(text);
  if (name == "encoding") options.encoding = text;
  if (name == "columns_from_path") options.path_columns = TRY(ColumnsOfPath(text + "/"));
  if (name == "column_separator") options.csv.separator = TRY(Unescape(text));
  if (name == "line_delimiter") options.csv.line_delimiter = TRY(Unescape(text));
  if (name == "enclose") options.csv.enclose = TRY(ParseByte(text));
  if (name == "escape") options.csv.escape = TRY(ParseByte(text));
  if (name == "trim_double_quotes") options.trim_double_quotes = TRY(ParseBoolean(text));
  if ((name == "trim_leading_spaces" || name == "trim_space") && TRY(ParseBoolean(text)))
    options.csv.trim_leading_spaces = true;
  if (name == "trim_space") options.csv.trim_trailing_spaces = TRY(ParseBoolean(text));
  if (name == "empty_field_as_null") options.empty_is_null = TRY(ParseBoolean(text));
  if (name == "csv_dialect")
    options.guarded_formulas = options.rules.escaped_bytes = options.empty_is_null =
        TRY(ParseChoice(text, {"plain", "freshet"})) == 1;
  if (name == "skip_lines") options.skip_lines = TRY(ParseInteger(text, 0, INT64_MAX));
  if (name == "read_json_by_line") options.json_by_line = TRY(ParseBoolean(text));
  if (name == "json_root") options.json_root = TRY(ToPointer(text));
  if (name == "hidden_columns") options.hidden_columns = SplitNames(text);
  if (name == "where") options.where = text;
  if (name == "partitions") options.partitions = SplitNames(text);
  if (name == "merge_type")
    options.merge_type =
        static_cast<MergeType>(TRY(ParseChoice(text, {"APPEND", "DELETE", "MERGE"})));
  if (name == "delete") options.delete_condition = text;
  if (name == "function_column.sequence_col")
    options.sequence_source = boost::trim_copy_if(text, boost::is_any_of("`"));
  if (name == "merge_condition") options.merge_condition = text;
  if (name == "partial_columns" && TRY(ParseBoolean(text)))
    options.update_mode = UpdateMode::kFixedColumns;
  if (name == "unique_key_update_mode")
    options.update_mode = static_cast<UpdateMode>(
        TRY(ParseChoice(text, {"UPSERT", "UPDATE_FIXED_COLUMNS", "UPDATE_FLEXIBLE_COLUMNS"})));
  if (name == "partial_update_new_key_behavior")
    options.refuse_new_keys = TRY(ParseChoice(text, {"APPEND", "ERROR"})) == 1;
  if (name == "two_phase_commit") options.two_phase = TRY(ParseBoolean(text));
  if (name == "strict_mode") options.strict = TRY(ParseBoolean(text));
  if (name == "timeout")
    options.timeout = std::chrono::seconds(TRY(ParseInteger(text, 1, INT32_MAX)));
  if (name == "decimal_separator")
    options.rules.decimal_separator = ".,"[TRY(ParseChoice(text, {".", ","}))];
  if (name == "date_order")
    options.rules.date_order =
        TRY(ParseChoice(text, {"dmy", "mdy"})) == 0 ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
  if (name == "max_filter_ratio") {
    double& ratio = options.max_filter_ratio;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, ratio).ptr != end || !(ratio >= 0) || ratio > 1)
      return Fail(Errc::kInvalidConfig, "it must be a number from 0 to 1");
  }
  return {};
}

Status CheckTogether(const LoadOptions& options) {
  const auto refuse = [](std::string_view why) { return Fail(Errc::kInvalidConfig, "{}", why); };
  const bool merges = options.merge_type == MergeType::kMerge;
  if (merges && options.delete_condition.empty())
    return refuse(
        "Excepted DELETE ON clause when merge type is MERGE: give the condition in `delete`");
  if (!merges && !options.delete_condition.empty())
    return refuse("not support DELETE ON clause when merge type is not MERGE");
  if (options.update_mode == UpdateMode::kFlexibleColumns &&
      (options.format != InputFormat::kJson || !options.columns.empty() ||
       !options.derived.empty() || !options.json_paths.empty() || !options.where.empty() ||
       merges)) {
    return refuse("UPDATE_FLEXIBLE_COLUMNS takes JSON, without columns, jsonpaths, where or MERGE");
  }
  if (options.two_phase && options.refuse_new_keys)
    return refuse("a two-phase load cannot have partial_update_new_key_behavior ERROR");
  if (!options.encoding.empty() && options.format != InputFormat::kCsv &&
      options.format != InputFormat::kJson)
    return refuse("an encoding is for CSV and JSON; the text in Parquet and Arrow is UTF-8");
  const CsvDialect& csv = options.csv;
  const std::string line_end = csv.line_delimiter.empty() ? "\n" : csv.line_delimiter;
  if (csv.separator.contains(line_end) || line_end.contains(csv.separator) ||
      (csv.enclose && (csv.separator + line_end).contains(*csv.enclose)))
    return refuse("column_separator, line_delimiter and enclose must differ");
  return {};
}

}  // namespace

Result<LoadOptions> ParseLoadOptions(const Properties& headers) {
  LoadOptions options;
  for (const auto& [name, text] : TRY(WithoutAliases(headers))) {
    const Status status = text.empty() ? Status() : ParseOption(name, text, options);
    if (!status) return Fail(Errc::kInvalidConfig, "{}: {}", name, status.error().message);
  }
  TRY(CheckText(headers.contains("columns") ? headers.at("columns") : ""));
  // Programs that write tabs do not quote, and so their quotes are data.
  const std::string& separator = options.csv.separator;
  options.csv.ordinary =
      separator == "," || separator == ";" || separator == "|" || options.csv.enclose;
  if (options.csv.ordinary && !headers.contains("enclose")) options.csv.enclose = '"';
  if (options.csv.line_delimiter == "\n") options.csv.line_delimiter.clear();
  TRY(CheckTogether(options));
  return options;
}

}  // namespace freshet
