// LOAD LABEL, SHOW LOAD and CANCEL LOAD.

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "base/nearest_name.h"
#include "format/row.h"
#include "load/loads.h"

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

Result<Clause> ParseClause(Statement& statement, const std::string& database) {
  Parser& parser = statement.parser;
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
  clause.data.table = TRY(FindTable(statement.node, statement.session.who, Operation::kWrite,
                                    TRY(parser.Path(database))));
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

Result<std::unique_ptr<FileSource>> ParseSource(Statement& statement) {
  Parser& parser = statement.parser;
  const Settings& settings = statement.node.storage().settings;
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
    return FileSource::Local(settings);
  }
  Properties options = parser.Sees("(") ? TRY(parser.Options()) : Properties();
  if (!kind) return FileSource::Local(settings);
  const bool anywhere = statement.Check(Operation::kAlter, Resource::Cluster()).has_value();
  return FileSource::Remote(*kind, std::move(options),
                            anywhere ? std::nullopt : std::optional(settings.load_endpoints));
}

Status LoadLabel(Loads& loads, Statement& statement) {
  Parser& parser = statement.parser;
  TRY(parser.Expect("LABEL"));
  const TablePath label = TRY(parser.Path(statement.session.database));
  LoadJob job{SpellDatabase(statement.node, label.database), label.table};
  std::vector<Clause> clauses;
  TRY(parser.Expect("("));
  do {
    clauses.push_back(TRY(ParseClause(statement, job.database)));
  } while (parser.Accept(","));
  TRY(parser.Expect(")"));

  job.source = TRY(ParseSource(statement));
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
  return loads.jobs().Submit(std::move(job));
}

// The jobs that FROM and WHERE choose, among those on whose tables the user may do this.
Result<std::vector<JobRecord>> ChooseJobs(Loads& loads, Statement& statement, Operation operation) {
  Parser& parser = statement.parser;
  const std::string database = SpellDatabase(
      statement.node, parser.Accept("FROM") ? TRY(parser.Name()) : statement.session.database);
  TRY(statement.node.catalog().GetDatabase(database));
  std::vector<JobRecord> jobs = loads.jobs().List(database);
  std::erase_if(jobs, [&](const JobRecord& job) {
    return !std::ranges::all_of(job.tables, [&](const std::string& table) {
      return statement.Check(operation, Resource::Table({database, table})).has_value();
    });
  });
  if (operation == Operation::kWrite && !parser.Sees("WHERE")) return parser.Expected("WHERE");
  for (bool more = parser.Accept("WHERE"); more; more = parser.Accept("AND")) {
    const bool by_state = parser.Accept("STATE");
    if (!by_state && !parser.Accept("LABEL")) return parser.Expected("LABEL or STATE");
    const bool like = parser.Accept("LIKE");
    if (!like) TRY(parser.Expect("="));
    std::string wanted = TRY(parser.Literal());
    if (by_state) boost::to_upper(wanted);
    const std::string pattern =
        boost::replace_all_copy(boost::replace_all_copy(wanted, "%", "*"), "_", "?");
    std::erase_if(jobs, [&](const JobRecord& job) {
      const std::string& value = by_state ? job.state : job.label;
      return like ? fnmatch(pattern.c_str(), value.c_str(), 0) != 0 : value != wanted;
    });
  }
  return jobs;
}

Status ShowLoad(Loads& loads, Statement& statement) {
  Parser& parser = statement.parser;
  Listing listing{{Listing::Number("JobId"), "Label", "State", "Progress", "Type", "EtlInfo",
                   "TaskInfo", "ErrorMsg", "CreateTime", "EtlStartTime", "EtlFinishTime",
                   "LoadStartTime", "LoadFinishTime", "URL", "JobDetails", "Comment"}};
  const auto time = [](int64_t millis) {
    return millis == 0 ? Listing::Cell() : Listing::Time(Timestamp(Millis(millis)));
  };
  // A path or a row in a message need not be UTF-8.
  const auto text = [](const std::string& value) {
    if (value.empty()) return Listing::Cell();
    return Listing::Cell(CheckText(value) ? value : fmt::format("{:?}", value));
  };
  for (const JobRecord& job : TRY(ChooseJobs(loads, statement, Operation::kDescribe))) {
    const int64_t percent =
        job.state == "FINISHED" ? 100 : 99 * job.files_read / std::max<int64_t>(job.files, 1);
    listing.rows.push_back(
        {job.id, job.label, job.state,
         fmt::format("{}% ({}/{})", percent, job.files_read, job.files), "BROKER",
         fmt::format("unselected.rows={}; dpp.abnorm.ALL={}; dpp.norm.ALL={}", job.unselected,
                     job.filtered, job.loaded),
         job.limits, text(job.error), time(job.created), time(job.started), time(job.started),
         time(job.started), time(job.finished), text(job.error_url),
         fmt::format(R"({{"ScannedRows":{},"FileNumber":{}}})",
                     job.loaded + job.filtered + job.unselected, job.files),
         job.comment});
  }
  if (parser.Accept("ORDER BY")) {
    const auto column = std::ranges::find_if(
        listing.columns, [&](const Listing::Column& known) { return parser.Accept(known.name); });
    if (column == listing.columns.end())
      return parser.Expected("one of the columns, such as CreateTime");
    std::ranges::stable_sort(listing.rows, {}, [&](const auto& row) -> const Listing::Cell& {
      return row[column - listing.columns.begin()];
    });
    if (!parser.Accept("ASC") && parser.Accept("DESC")) std::ranges::reverse(listing.rows);
  }
  if (parser.Accept("LIMIT"))
    listing.rows.resize(std::min<size_t>(listing.rows.size(), TRY(parser.Integer(0, INT32_MAX))));
  TRY(parser.End());
  return statement.Reply(listing);
}

Status CancelLoad(Loads& loads, Statement& statement) {
  const std::vector<JobRecord> jobs = TRY(ChooseJobs(loads, statement, Operation::kWrite));
  TRY(statement.parser.End());
  if (jobs.empty()) return Fail(Errc::kMalformed, "Load job does not exist");
  if (std::ranges::count_if(jobs,
                            [&](const JobRecord& job) { return loads.jobs().Cancel(job.id); }) > 0)
    return {};
  return Fail(Errc::kMalformed, "There is no uncompleted job");
}

}  // namespace

void RegisterLoadStatements(Loads& loads) {
  loads.sql().Register({"LOAD", std::bind_front(LoadLabel, std::ref(loads))});
  loads.sql().Register({"SHOW LOAD", std::bind_front(ShowLoad, std::ref(loads))});
  loads.sql().Register({"CANCEL LOAD", std::bind_front(CancelLoad, std::ref(loads))});
}

}  // namespace freshet
