#pragma once

#include <functional>
#include <optional>

#include "base/result.h"
#include "cdc/shape.h"

// Flink CDC's table patterns: commas separate them, a point separates the parts of a name, and `\.`
// is any character.
namespace freshet::cdc {

// Matches each part of a name whole, in any letter case. A name without its first part matches
// whatever the pattern has there.
using Selector = std::function<bool(const TableName&)>;
Result<Selector> ParseSelector(std::string_view patterns);
// The first part of each pattern that has three, which must be the same in all.
Result<std::string> DatabaseOf(std::string_view patterns);

// Gives a table's name in the sink, if the pattern matches its dotted name. It is also tried with
// `database` before that.
using Route =
    std::function<std::optional<TableName>(const TableName&, const std::string& database)>;
// `sink` may have $1 and so on, or else `symbol` for the table's own name.
Result<Route> ParseRoute(std::string_view patterns, std::string sink, std::string symbol);

}  // namespace freshet::cdc
