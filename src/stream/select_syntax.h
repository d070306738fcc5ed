#pragma once

#include "sql/parser.h"

namespace freshet::stream {

// The SELECT of a continuous query, in its parts. Those that it lacks are empty.
struct Select {
  std::string items;
  TablePath from;
  std::string alias;
  std::string where;
  std::string partition_by;
  Properties options;  // Of the source, and of the query.
};

// From its SELECT to its end. What needs more than one record at a time is kUnsupported.
Result<Select> ParseSelect(Parser& parser, const std::string& database);
// Expressions with commas between them, up to one of `stops`.
Result<std::string> ParseExpressions(Parser& parser, std::initializer_list<std::string_view> stops);
// `what` needs other records.
std::unexpected<Error> RefuseState(std::string_view what);

// With the words that are not in quotes in lower case, and all else where it was.
std::string FoldNames(std::string_view sql);
// In lower case unless it is in quotes.
Result<std::string> ParseName(Parser& parser);
// What is written without blanks, such as a query's id or "web.clicks-v2", or else is in quotes.
Result<std::string> ParseLooseName(Parser& parser);

}  // namespace freshet::stream
