#include "sql/cases/script.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

namespace freshet::cases {
namespace {

using enum Record::Kind;

// The lines are those of one record, from its header on.
Result<Record> ParseRecord(std::span<const std::string> lines) {
  static const std::map<std::string, Record::Kind> kHeaders{{"statement ok", kOk},
                                                            {"statement error", kError},
                                                            {"query", kRows},
                                                            {"query with names", kNamedRows},
                                                            {"query matching", kMatching},
                                                            {"restart", kRestart}};
  const std::string& header = lines.front();
  if (!kHeaders.contains(header))
    return Fail(Errc::kMalformed, "'{}' is none of {}", header, kHeaders | std::views::keys);

  const auto divider = std::ranges::find(lines, "----");
  const bool divided = divider != lines.end();
  Record record{.kind = kHeaders.at(header),
                .sql = fmt::to_string(fmt::join(lines.begin() + 1, divider, "\n"))};
  if (divided) record.expected.assign(divider + 1, lines.end());

  if (record.kind == kRestart && lines.size() > 1)
    return Fail(Errc::kMalformed, "a blank line must follow 'restart'");
  if (divided == (record.kind == kOk || record.kind == kRestart))
    return Fail(Errc::kMalformed, "'{}' {} '----'", header, divided ? "takes no" : "needs");
  if (divided && record.kind != kRows && record.expected.empty())
    return Fail(Errc::kMalformed, "'{}' needs a line after '----'", header);
  return record;
}

}  // namespace

Result<std::vector<Record>> ParseScript(std::string_view file, std::string_view text) {
  const auto lines = text | std::views::split('\n') | std::ranges::to<std::vector<std::string>>();
  std::vector<Record> records;
  for (auto next = lines.begin(); next != lines.end();) {
    if (next->empty() || next->starts_with('#')) {
      ++next;
      continue;
    }
    const auto line = static_cast<int>(next - lines.begin()) + 1;
    const auto end = std::find(next, lines.end(), "");
    Result<Record> record = ParseRecord({next, end});
    if (!record) return Fail(Errc::kMalformed, "{}:{}: {}", file, line, record.error().message);
    record->line = line;
    records.push_back(*std::move(record));
    next = end;
  }
  if (records.empty()) return Fail(Errc::kMalformed, "{}:1: there is no record", file);
  return records;
}

}  // namespace freshet::cases
