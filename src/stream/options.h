#pragma once

#include <initializer_list>
#include <span>

#include "sql/parser.h"

// The parameters in a statement's WITH. A bad one is kInvalidConfig, and the error names it.
namespace freshet::stream {

// `WITH ('a' = 1, 'b')`, or nothing. Names are in lower case, and one that stands alone is true.
Result<Properties> ParseWith(Parser& parser);
// A known name that ends with a point stands for all that start so.
Status CheckKnown(const Properties& options, std::span<const std::string_view> known);
// Moves those that are known out of `options`.
Properties TakeKnown(Properties& options, std::span<const std::string_view> known);

// Empty if it is not given.
std::string TextOf(const Properties& options, const std::string& name);
// Which of the words it is, or else the first.
Result<size_t> ChoiceOf(const Properties& options, const std::string& name,
                        std::initializer_list<std::string_view> words);
Result<bool> FlagOf(const Properties& options, const std::string& name, bool otherwise);
Result<std::optional<int32_t>> CountOf(const Properties& options, const std::string& name);

}  // namespace freshet::stream
