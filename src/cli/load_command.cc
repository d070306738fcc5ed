#include "cli/load_command.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/load_files.h"
#include "cli/sql_command.h"
#include "cli/terminal.h"
#include "format/table_descriptor.h"
#include "load/new_columns.h"
#include "server/url_text.h"
#include "sql/table_syntax.h"
#include "sql/text/loose_names.h"

namespace freshet {
namespace {

// The server names headers, where this command has options.
std::string InOwnWords(std::string message) {
  const Properties words{{"give decimal_separator as", "give --decimal-separator as"},
                         {"give date_order as", "give --date-order as"},
                         {"give encoding as", "give --encoding as"},
                         {"with `columns`", "with --columns"},
                         {"column_separator", "--separator"},
                         {"give format as csv_with_names", "give --header"},
                         {"skip_lines", "--skip-lines"},
                         {"too and give format as csv", "too and give --no-header"},
                         {"[DATA_QUALITY_ERROR]", ""}};
  for (const auto& [theirs, ours] : words) boost::replace_all(message, theirs, ours);
  return message;
}

class LoadCommand {
 public:
  LoadCommand(const ServerOptions& server, const LoadCommandOptions& options)
      : options_(options), client_(server), request_{options.headers, options.has_header} {
    std::erase_if(request_.headers, [](const auto& header) { return header.second.empty(); });
    const size_t dot = options.table.find('.');
    path_ = {server.database.empty() ? kDefaultDatabase : server.database,
             options.table.substr(dot + 1)};
    if (dot != std::string::npos) path_.database = options.table.substr(0, dot);
  }

  Status Run() {
    const Status described = Describe();
    if (!described && described.error().code != Errc::kTableMissing) return described;
    if (!described && !options_.create)
      return Fail(Errc::kTableMissing, "{}; --create makes the table from the file",
                  described.error().message);
    files_ = TRY(FindLoadFiles(options_.files));
    // Every file is surveyed before the first is loaded.
    request_.for_new_table = !described;
    NewColumns columns(TRY(ParseLoadOptions(request_.headers)).rules);
    SharedSpellings spellings;
    std::vector<FileSurvey> surveys;
    surveys.reserve(files_.size());
    for (const LoadFile& file : files_)
      spellings.Add(surveys.emplace_back(TRY(Blame(file, Survey(file, columns)))));
    for (auto&& [file, survey] : std::views::zip(files_, surveys))
      TRY(Blame(file, spellings.Settle(survey)));
    if (request_.for_new_table) TRY(Blame(files_.front(), Create(TRY(columns.Finish()))));
    for (size_t i = 0; i < files_.size(); ++i) {
      const Status loaded = Load(files_[i], std::move(surveys[i].headers));
      // Its types may be what was wrong, and the next attempt chooses them again.
      if (!loaded && request_.for_new_table && i == 0 && refused_)
        std::ignore = client_.Rows("DROP TABLE " + table());
      TRY(Blame(files_[i], loaded));
    }
    return {};
  }

 private:
  template <typename T>
  static Result<T> Blame(const LoadFile& file, Result<T> result) {
    if (result) return result;
    return Fail(result.error().code, "{}: {}", file.name, InOwnWords(result.error().message));
  }

  Result<FileSurvey> Survey(const LoadFile& file, NewColumns& columns) {
    FileSurvey survey = TRY(SurveyFile(file.path, file.name, request_));
    if (file.in_folder && !survey.columns.empty() &&
        std::exchange(folder_format_, survey.format).value_or(survey.format) != survey.format)
      return Fail(Errc::kMalformed,
                  "it has another format than the files before it; name the files to load");
    for (const std::string& remark : survey.remarks)
      fmt::println(stderr, "{}: {}", file.name, remark);
    if (request_.for_new_table) {
      TRY(columns.Add(survey));
      request_.columns = columns.names();
    }
    return survey;
  }

  [[nodiscard]] std::string table() const { return QuoteTable(format_as(path_)); }

  Status Describe() {
    std::vector<Field> key;
    for (const std::vector<std::string>& row : TRY(client_.Rows("DESCRIBE " + table()))) {
      Parser type(row.at(1));
      request_.columns.push_back({row[0], ParseType(type).value_or(DataType{TypeKind::kString})});
      if (row.at(3).contains("PRIMARY")) key.push_back({row[0]});
    }
    if (options_.key.empty() || (key.size() == options_.key.size() &&
                                 std::ranges::all_of(options_.key, [&](const std::string& name) {
                                   return FindLoosely(key, name).has_value();
                                 })))
      return {};
    return Fail(Errc::kInvalidTable,
                "table {} exists already, with another primary key than --key gives", path_);
  }

  Status Create(const std::vector<Field>& columns) {
    if (columns.empty())
      return Fail(Errc::kMalformed, "it is empty, so it has no columns to make a table from");
    if (request_.headers.contains("columns") || request_.headers.contains("jsonpaths"))
      return Fail(Errc::kUnsupported,
                  "--create takes the file's own columns; to map them, create the table first");
    TableDescriptor descriptor{{columns}};
    for (const std::string& name : options_.key) {
      const std::optional<size_t> column = FindLoosely(columns, name);
      if (!column)
        return Fail(Errc::kMalformed, "--key names '{}', but its columns are {}", name,
                    fmt::join(columns | std::views::transform(&Field::name), ", "));
      descriptor.schema.primary_key.push_back(columns[*column].name);
    }
    TRY(ApplyOptions({}, descriptor));
    if (!client_.Rows("USE " + QuoteName(path_.database)))
      TRY(client_.Rows("CREATE DATABASE IF NOT EXISTS " + QuoteName(path_.database)));
    TRY(client_.Rows(ToCreateStatement(path_, descriptor)));
    const auto spelled = [](const Field& column) {
      return column.name + " " + ToString(column.type);
    };
    fmt::println(stderr, "Created {} ({})", path_,
                 fmt::join(columns | std::views::transform(spelled), ", "));
    return {};
  }

  Status Load(const LoadFile& file, Properties headers) {
    const std::string& name = file.name;
    if (headers.contains("label")) headers["label"] += file.label_suffix;
    const bool terminal = isatty(STDERR_FILENO) != 0;
    int64_t shown = -1;
    const auto progress = [&](int64_t sent, int64_t size) {
      if (!terminal || size == 0 || std::exchange(shown, sent * 100 / size) == sent * 100 / size)
        return;
      fmt::print(stderr, "\r{}: {}% of {:.1f} MB", name, shown, static_cast<double>(size) / 1e6);
    };
    const auto text =
        client_.Put(fmt::format("/api/{}/{}/_stream_load", EncodeUrlText(path_.database),
                                EncodeUrlText(path_.table)),
                    headers, file.path, progress);
    if (terminal) fmt::print(stderr, "\r\033[K");
    return Report(name, nlohmann::json::parse(TRY(text)));
  }

  Status Report(const std::string& name, const nlohmann::json& reply) {
    const std::string status = reply.at("Status");
    const std::string listed = reply.contains("ErrorURL") ? "\nThe rejected rows are listed at " +
                                                                reply.value("ErrorURL", "")
                                                          : "";
    if (reply.value("ExistingJobStatus", "") == "FINISHED")
      return Print(
          fmt::format("{}: loaded before, under the label {}\n", name, reply.value("Label", "")));
    refused_ = status != "Success" && status != "Publish Timeout";
    if (refused_)
      return Fail(Errc::kMalformed, "nothing was loaded: {}{}", reply.value("Message", ""), listed);
    std::string counts =
        fmt::format("{} rows loaded into {}", reply.value("NumberLoadedRows", int64_t{0}), path_);
    for (const auto& [field, word] : Properties{{"NumberFilteredRows", "rejected"},
                                                {"NumberUnselectedRows", "left out by --where"}}) {
      if (const auto count = reply.value(field, int64_t{0}); count > 0)
        counts += fmt::format(", {} {}", count, word);
    }
    return Print(fmt::format("{}: {}{}\n", name, counts, listed));
  }

  const LoadCommandOptions& options_;
  HttpClient client_;
  SurveyRequest request_;
  TablePath path_;
  std::vector<LoadFile> files_;
  std::optional<InputFormat> folder_format_;
  bool refused_ = false;
};

}  // namespace

Status RunLoadCommand(const ServerOptions& server, const LoadCommandOptions& options) {
  return LoadCommand(server, options).Run();
}

}  // namespace freshet
