// LOAD LABEL, SHOW LOAD and CANCEL LOAD.

#include <fnmatch.h>

#include <boost/algorithm/string.hpp>

#include "format/row.h"
#include "load/loads.h"

namespace freshet {
namespace {

Status LoadLabel(Loads& loads, Statement& statement) {
  return loads.jobs().Submit(
      {std::string(statement.parser.text()), statement.session.who, statement.session.database});
}

// The jobs that FROM and WHERE choose, among those on whose tables the user may do this.
Result<std::vector<LoadRecord>> ChooseJobs(Loads& loads, Statement& statement,
                                           Operation operation) {
  Parser& parser = statement.parser;
  const std::string database = SpellDatabase(
      statement.backend, parser.Accept("FROM") ? TRY(parser.Name()) : statement.session.database);
  TRY(statement.backend.catalog.GetDatabase(database));
  std::vector<LoadRecord> jobs = loads.jobs().List(database);
  std::erase_if(jobs, [&](const LoadRecord& job) {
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
    std::erase_if(jobs, [&](const LoadRecord& job) {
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
                   "LoadStartTime", "LoadFinishTime", "URL", "JobDetails", "Comment",
                   Listing::Number("Server")}};
  const auto time = [](int64_t millis) {
    return millis == 0 ? Listing::Cell() : Listing::Time(Timestamp(Millis(millis)));
  };
  // A path or a row in a message need not be UTF-8.
  const auto text = [](const std::string& value) {
    if (value.empty()) return Listing::Cell();
    return Listing::Cell(CheckText(value) ? value : fmt::format("{:?}", value));
  };
  for (const LoadRecord& job : TRY(ChooseJobs(loads, statement, Operation::kDescribe))) {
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
         job.comment, int64_t{job.server}});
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
  const std::vector<LoadRecord> jobs = TRY(ChooseJobs(loads, statement, Operation::kWrite));
  TRY(statement.parser.End());
  if (jobs.empty()) return Fail(Errc::kMalformed, "Load job does not exist");
  bool any = false;
  for (const LoadRecord& job : jobs) any = TRY(loads.jobs().Cancel(job.id)) || any;
  if (any) return {};
  return Fail(Errc::kMalformed, "There is no uncompleted job");
}

}  // namespace

void RegisterLoadStatements(Loads& loads) {
  loads.sql().Register({"LOAD", std::bind_front(LoadLabel, std::ref(loads))});
  loads.sql().Register({"SHOW LOAD", std::bind_front(ShowLoad, std::ref(loads))});
  loads.sql().Register({"CANCEL LOAD", std::bind_front(CancelLoad, std::ref(loads))});
}

}  // namespace freshet
