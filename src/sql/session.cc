#include "sql/session.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "base/units.h"

namespace freshet {
namespace {

constexpr std::array<std::pair<std::string_view, bool SqlSession::*>, 3> kSwitches{{
    {"show_hidden_columns", &SqlSession::show_hidden_columns},
    {"use_rollups", &SqlSession::use_rollups},
    {"guard_formulas", &SqlSession::guard_formulas},
}};

}  // namespace

Status SqlSession::Set(std::string_view name, std::string_view value) {
  if (boost::iequals(name, "database")) {
    database = value;
    return {};
  }
  if (boost::iequals(name, "store")) {
    store = value;
    return {};
  }
  if (boost::iequals(name, "timeout"))
    return ParseDuration(value).transform([&](Millis limit) { timeout = limit; });
  for (const auto& [known, member] : kSwitches) {
    if (!boost::iequals(name, known)) continue;
    this->*member = value == "1" || (value != "0" && TRY(ParseBoolean(value)));
    return {};
  }
  return Fail(Errc::kMalformed,
              "{:.80?} cannot be set; the variables are database, store, timeout, {}", name,
              fmt::join(kSwitches | std::views::keys, ", "));
}

std::map<std::string, std::string> SqlSession::Variables() const {
  std::map<std::string, std::string> variables{{"database", database}};
  if (!store.empty()) variables["store"] = store;
  if (timeout) variables["timeout"] = fmt::format("{}ms", timeout->count());
  for (const auto& [name, member] : kSwitches)
    variables[std::string(name)] = fmt::to_string(this->*member);
  return variables;
}

}  // namespace freshet
