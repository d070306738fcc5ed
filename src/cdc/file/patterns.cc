#include "cdc/file/patterns.h"

#include <boost/algorithm/string.hpp>
#include <ranges>
#include <regex>

namespace freshet::cdc {
namespace {

// The library's compiler recurses on each character.
constexpr size_t kMaxPatternBytes = 2000;

using Parts = std::vector<std::string>;

// The regular expressions of each pattern's parts.
Result<std::vector<Parts>> Split(std::string_view patterns) {
  std::vector<Parts> all{{""}};
  bool in_count = false;
  for (size_t i = 0; i < patterns.size(); ++i) {
    const char c = patterns[i];
    in_count = c == '{' || (in_count && c != '}');
    if (c == '\\' && i + 1 < patterns.size()) {
      all.back().back() += patterns[++i] == '.' ? "." : patterns.substr(i - 1, 2);
    } else if (c == ',' && !in_count) {
      all.push_back({""});
    } else if (c == '.') {
      all.back().emplace_back();
    } else {
      all.back().back() += c;
    }
  }
  for (Parts& parts : all) {
    for (std::string& part : parts) boost::trim(part);
  }
  std::erase(all, Parts{""});
  if (all.empty()) return Fail(Errc::kInvalidConfig, "it names no table");
  return all;
}

Result<std::regex> Compile(const std::string& pattern, std::regex::flag_type flags) try {
  if (pattern.size() > kMaxPatternBytes)
    return Fail(Errc::kInvalidConfig, "a pattern is longer than {} bytes", kMaxPatternBytes);
  return std::regex(pattern, flags);
} catch (const std::regex_error&) {
  return Fail(Errc::kInvalidConfig,
              R"('{}' is not a regular expression; a point separates names, and \.* is any name)",
              pattern);
}

TableName NameOf(const std::string& dotted) {
  Parts parts;
  boost::split(parts, dotted, boost::is_any_of("."));
  TableName name;
  for (std::string* part : {&name.table, &name.schema}) {
    if (parts.empty()) break;
    *part = std::move(parts.back());
    parts.pop_back();
  }
  name.space = boost::join(parts, ".");
  return name;
}

}  // namespace

Result<Selector> ParseSelector(std::string_view patterns) {
  std::vector<std::vector<std::regex>> all;
  for (const Parts& parts : TRY(Split(patterns))) {
    all.emplace_back();
    for (const std::string& part : parts | std::views::reverse)
      all.back().push_back(TRY(Compile(part, std::regex::icase)));
    if (parts.size() < 2 || parts.size() > 3)
      return Fail(Errc::kInvalidConfig, "'{}' is neither database.table nor database.schema.table",
                  fmt::join(parts, "."));
  }
  return [all = std::move(all)](const TableName& name) {
    return std::ranges::any_of(all, [&](const std::vector<std::regex>& parts) {
      return std::regex_match(name.table, parts[0]) && std::regex_match(name.schema, parts[1]) &&
             (parts.size() < 3 || name.space.empty() || std::regex_match(name.space, parts[2]));
    });
  };
}

Result<std::string> DatabaseOf(std::string_view patterns) {
  std::set<std::string> names;
  for (const Parts& parts : TRY(Split(patterns))) {
    if (parts.size() == 3) names.insert(parts[0]);
  }
  if (names.size() == 1 && names.begin()->find_first_of(".*+?|([") == std::string::npos)
    return *names.begin();
  return Fail(
      Errc::kInvalidConfig,
      "PostgreSQL's tables are written database.schema.table, all with one database's name");
}

Result<Route> ParseRoute(std::string_view patterns, std::string sink, std::string symbol) {
  std::vector<std::regex> all;
  for (const Parts& parts : TRY(Split(patterns)))
    all.push_back(TRY(Compile(boost::join(parts, "\\."), std::regex::ECMAScript)));
  return [all = std::move(all), sink = std::move(sink), symbol = std::move(symbol)](
             const TableName& name, const std::string& database) -> std::optional<TableName> {
    for (const std::string& id :
         {format_as(name), format_as({database, name.schema, name.table})}) {
      for (const std::regex& pattern : all) {
        if (std::smatch match; std::regex_match(id, match, pattern))
          return NameOf(symbol.empty() ? match.format(sink)
                                       : boost::replace_all_copy(sink, symbol, name.table));
      }
    }
    return std::nullopt;
  };
}

}  // namespace freshet::cdc
