#include "load/load_syntax.h"

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "base/nearest_name.h"
#include "sql/names.h"
#include "sql/parser.h"

namespace freshet {
namespace {

// The rest of what a stream load's headers can say has a clause.
constexpr auto kProperties = std::to_array<std::string_view>(
    {"timeout", "max_filter_ratio", "strict_mode", "partial_columns", "timezone", "enclose",
     "escape", "skip_lines", "trim_double_quotes", "trim_leading_spaces", "json_root", "jsonpaths",
     "read_json_by_line", "decimal_separator", "date_order", "unique_key_update_mode",
     "partial_update_new_key_behavior", "compress_type", "csv_dialect", "empty_field_as_null",
     "encoding", "merge_condition", "partial_update", "partial_update_mode", "trim_space",
     // These tune Doris, or say what is recognized here.
     "strip_outer_array", "fuzzy_parse", "num_as_string", "exec_mem_limit", "load_parallelism",
     "priority", "send_batch_parallelism", "load_to_single_tablet", "load_mem_limit",
     "log_rejected_record_num"});

struct Clause {
  LoadJob::Data data;
  Properties headers;
  std::string preceding_filter;
};

Status AddProperties(Parser& parser, Properties& headers) {
  for (const auto& [given, value] : TRY(parser.Options())) {
    const std::string name = boost::to_lower_copy(given);
    if (!std::ranges::contains(kProperties, name))
      return Fail(Errc::kInvalidConfig, "a load has no property {:.80?}; the nearest is {}", name,
                  NearestName(name.substr(0, 80), kProperties));
    if (!headers.try_emplace(name, value).second)
      return Fail(Errc::kInvalidConfig, "{} is given twice", name);
  }
  return {};
}

Status ParseMapping(Parser& parser, Clause& clause) {
  Properties& headers = clause.headers;
  std::vector<std::string> columns;
  if (parser.Sees("("))
    columns.append_range(TRY(parser.Names()) | std::views::transform(QuoteName));
  if (parser.Accept("COLUMNS FROM PATH AS")) clause.data.path_columns = TRY(parser.Names());
  const auto condition = [&] {
    return parser.Expression({"SET (", "WHERE", "DELETE ON", "ORDER BY", "PROPERTIES"});
  };
  for (;;) {
    if (parser.Accept("SET (")) {
      do {
        columns.emplace_back(TRY(parser.Expression()));
      } while (parser.Accept(","));
      TRY(parser.Expect(")"));
    } else if (parser.Accept("PRECEDING FILTER")) {
      clause.preceding_filter = TRY(condition());
    } else if (parser.Accept("WHERE")) {
      headers["where"] = TRY(condition());
    } else if (parser.Accept("DELETE ON")) {
      headers["delete"] = TRY(condition());
    } else if (parser.Accept("ORDER BY")) {
      headers["function_column.sequence_col"] = TRY(parser.Name());
    } else if (parser.Accept("PROPERTIES")) {
      TRY(AddProperties(parser, headers));
      for (const char* name : {"timeout", "max_filter_ratio", "partial_update_new_key_behavior"}) {
        if (headers.contains(name))
          return Fail(Errc::kInvalidConfig,
                      "{} is for the whole load; put it in the statement's last PROPERTIES", name);
      }
    } else {
      headers["columns"] = boost::join(columns, ",");
      return {};
    }
  }
}

Result<Clause> ParseClause(const Backend& backend, const Identity& who, Parser& parser,
                           const std::string& database) {
  Clause clause;
  Properties& headers = clause.headers;
  if (parser.Sees("MERGE") || parser.Sees("APPEND") || parser.Sees("DELETE"))
    headers["merge_type"] = parser.Take().text;
  TRY(parser.Expect("DATA INFILE ("));
  do {
    clause.data.patterns.push_back(TRY(parser.Literal()));
  } while (parser.Accept(","));
  TRY(parser.Expect(")"));
  if (parser.Sees("NEGATIVE"))
    return Fail(Errc::kUnsupported, "NEGATIVE is not supported; negate the columns with SET");
  TRY(parser.Expect("INTO TABLE"));
  clause.data.table = TRY(FindTable(backend, who, Operation::kWrite, TRY(parser.Path(database))));
  if (clause.data.table->path.database != database)
    return Fail(Errc::kMalformed, "table {} is not in the label's database, {}",
                clause.data.table->path, database);
  if (parser.Accept("PARTITION")) headers["partitions"] = boost::join(TRY(parser.Names()), ",");
  const Properties literals{{"COLUMNS TERMINATED BY", "column_separator"},
                            {"LINES TERMINATED BY", "line_delimiter"},
                            {"FORMAT AS", "format"},
                            {"COMPRESS_TYPE AS", "compress_type"}};
  for (auto literal = literals.begin();
       (literal = std::ranges::find_if(literals, [&](const auto& entry) {
          return parser.Accept(entry.first);
        })) != literals.end();)
    headers[literal->second] = TRY(parser.Literal());
  clause.data.format_given = headers.contains("format");
  TRY(ParseMapping(parser, clause));
  return clause;
}

// Null for the files of this server.
Result<std::unique_ptr<FileSource>> ParseRemoteSource(const Backend& backend, const Identity& who,
                                                      Parser& parser) {
  const Settings& settings = backend.storage.settings;
  using enum FileSource::Kind;
  std::optional<FileSource::Kind> kind;
  if (parser.Accept("WITH S3")) {
    kind = kS3;
  } else if (parser.Accept("WITH HDFS")) {
    kind = kHdfs;
  } else if (parser.Accept("WITH BROKER")) {
    // There are no brokers, so its name does not matter.
    if (!parser.Sees("(")) TRY(parser.Literal());
    kind = kEither;
  } else if (!parser.Accept("WITH LOCAL")) {
    return nullptr;
  }
  Properties options = parser.Sees("(") ? TRY(parser.Options()) : Properties();
  if (!kind) return nullptr;
  const bool anywhere =
      backend.access.Check(who, Operation::kAlter, Resource::Cluster()).has_value();
  return FileSource::Remote(*kind, std::move(options),
                            anywhere ? std::nullopt : std::optional(settings.load_endpoints));
}

}  // namespace

Result<LoadOptions> LoadJob::Data::OptionsFor(const std::string& path) const {
  LoadOptions own = options;
  std::string_view name = path;
  for (const auto& [suffix, compression] :
       Properties{{".gz", "gz"}, {".bz2", "bz2"}, {".lz4", "lz4"}, {".zst", "zstd"}}) {
    if (!boost::iends_with(path, suffix)) continue;
    if (own.compression.empty()) own.compression = compression;
    name.remove_suffix(suffix.size());
  }
  if (!format_given && boost::iends_with(name, ".parquet")) own.format = InputFormat::kParquet;
  if (!format_given && (boost::iends_with(name, ".json") || boost::iends_with(name, ".jsonl")))
    own.format = InputFormat::kJson;
  if (path_columns.empty()) return own;
  const std::vector<PathColumn> named = TRY(ColumnsOfPath(path));
  for (const std::string& column : path_columns) {
    const auto found = std::ranges::find(named, column, &PathColumn::name);
    if (found == named.end())
      return Fail(Errc::kMalformed, "the path has no folder {}=...", column);
    own.path_columns.push_back(*found);
  }
  return own;
}

Result<LoadJob> ParseLoad(const Backend& backend, const LoadStatement& statement) {
  Parser parser(statement.text);
  TRY(parser.Expect("LOAD"));
  TRY(parser.Expect("LABEL"));
  const TablePath label = TRY(parser.Path(statement.database));
  LoadJob job{SpellDatabase(backend, label.database), label.table};
  std::vector<Clause> clauses;
  TRY(parser.Expect("("));
  do {
    clauses.push_back(TRY(ParseClause(backend, statement.who, parser, job.database)));
  } while (parser.Accept(","));
  TRY(parser.Expect(")"));

  job.source = TRY(ParseRemoteSource(backend, statement.who, parser));
  job.local = job.source == nullptr;
  if (job.local) job.source = FileSource::Local(backend.storage.settings);
  Properties common;
  if (parser.Accept("PROPERTIES")) TRY(AddProperties(parser, common));
  common.try_emplace("timeout", "14400");
  if (parser.Accept("COMMENT")) job.comment = TRY(parser.Literal());
  TRY(parser.End());
  for (auto& [data, headers, preceding_filter] : clauses) {
    // What a clause says of its own files stands.
    headers.insert_range(common);
    data.options = TRY(ParseLoadOptions(headers));
    data.options.preceding_filter = preceding_filter;
    for (const std::string& pattern : data.patterns) TRY(job.source->Check(pattern));
    job.data.push_back(std::move(data));
  }
  return job;
}

}  // namespace freshet
