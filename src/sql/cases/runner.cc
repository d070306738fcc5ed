#include "sql/cases/runner.h"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <regex>

#include "lake/lake.h"
#include "sql/cases/script.h"
#include "sql/error_kind.h"
#include "sql/kept_output.h"
#include "sql/sql.h"
#include "testing/sim_node.h"

namespace freshet::cases {
namespace {

using Lines = std::vector<std::string>;

// A number keeps its digits, as it is not parsed.
std::string CellText(simdjson::ondemand::value cell) {
  const simdjson::ondemand::json_type type = cell.type();
  if (type == simdjson::ondemand::json_type::null) return "NULL";
  if (type != simdjson::ondemand::json_type::string) return std::string(cell.raw_json().value());
  const std::string_view text = cell.get_string();
  return std::string(text.empty() ? "(empty)" : text);
}

Lines LinesOf(const std::string& json, bool with_names) {
  const simdjson::padded_string padded(json);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document result = parser.iterate(padded);
  Lines lines;
  Lines cells;
  const auto end_line = [&] {
    lines.push_back(fmt::to_string(fmt::join(cells, "\t")));
    cells.clear();
  };
  if (with_names) {
    for (auto column : result["columns"]) cells.push_back(CellText(column["name"].value()));
    end_line();
  }
  for (auto row : result["rows"]) {
    for (auto cell : row) cells.push_back(CellText(cell.value()));
    end_line();
  }
  return lines;
}

bool HasInOrder(std::string_view text, const Lines& parts) {
  for (const std::string& part : parts) {
    const size_t at = text.find(part);
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + part.size());
  }
  return true;
}

Result<bool> Matches(const Lines& rows, const Lines& patterns) try {
  return std::ranges::all_of(patterns, [&](const std::string& pattern) {
    const bool negated = pattern.starts_with('!');
    const std::regex regex(pattern.substr(negated ? 1 : 0));
    return negated != std::ranges::any_of(
                          rows, [&](const auto& row) { return std::regex_search(row, regex); });
  });
} catch (const std::regex_error& error) {
  return Fail(Errc::kMalformed, "a pattern is no regular expression: {}", error.what());
}

std::unexpected<Error> Mismatch(const Record& record, const Lines& found) {
  return Fail(Errc::kMalformed, "{}\n---- expected:\n{}\n---- found:\n{}", record.sql,
              record.kind == Record::Kind::kOk ? "success"
                                               : fmt::to_string(fmt::join(record.expected, "\n")),
              fmt::join(found, "\n"));
}

class Runner {
 public:
  Status Open() {
    TRY(sim_.Open());
    lake_ = TRY(Lake::Open(sim_.node->backend()));
    sql_ = TRY(Sql::Open(sim_.node->backend(), *lake_));
    session_ = {};
    return {};
  }

  Status Run(const Record& record) {
    using enum Record::Kind;
    sim_.clock.Advance(std::chrono::seconds(1));
    if (record.kind == kRestart) return Restart();

    KeptOutput output(ResultFormat::kJson);
    if (const Status status = sql_->Run(session_, record.sql, output); !status) {
      const Error& error = status.error();
      const std::string text = fmt::format("{}: {}", ErrorKindOf(error.code), error.message);
      if (record.kind == kError && HasInOrder(text, record.expected)) return {};
      return Mismatch(record, {text});
    }
    if (record.kind == kOk) return {};
    if (record.kind == kError) return Mismatch(record, {"success"});

    const Lines rows = LinesOf(output.text, record.kind == kNamedRows);
    const Result<bool> right =
        record.kind == kMatching ? Matches(rows, record.expected) : rows == record.expected;
    if (!right) return std::unexpected(right.error());
    return *right ? Status() : Mismatch(record, rows);
  }

 private:
  Status Restart() {
    sim_.disk.HaltAfter(0);
    sql_.reset();
    lake_.reset();
    sim_.node.reset();
    sim_.disk.CutPower();
    return Open();
  }

  SimNode sim_;
  std::unique_ptr<Lake> lake_;
  std::unique_ptr<Sql> sql_;
  SqlSession session_;
};

}  // namespace

Status RunScript(std::string_view file, std::string_view text) {
  const std::vector<Record> records = TRY(ParseScript(file, text));
  Runner runner;
  TRY(runner.Open());
  for (const Record& record : records) {
    if (const Status status = runner.Run(record); !status)
      return Fail(status.error().code, "{}:{}: {}", file, record.line, status.error().message);
  }
  return {};
}

}  // namespace freshet::cases
