#pragma once

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/parser/parsed_expression.hpp>

// The functions that Doris's users put in their loads.
namespace freshet {

// Adds the functions that are written in C++. Returns the statements that add the rest.
std::string RegisterDorisFunctions(duckdb::ExtensionLoader& loader);

// The name of a load's unix_timestamp(), which keeps a fraction of a second, as Doris's does.
constexpr std::string_view kFractionalUnixTimestamp = "doris_unix_timestamp";

// Gives a function call in a load Doris's meaning, where its name has another meaning in a query.
void AdaptDorisCall(duckdb::unique_ptr<duckdb::ParsedExpression>& place);

}  // namespace freshet
