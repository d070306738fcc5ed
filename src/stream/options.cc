#include "stream/options.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/nearest_name.h"
#include "base/units.h"

namespace freshet::stream {
namespace {

bool IsKnown(std::string_view name, std::span<const std::string_view> known) {
  return std::ranges::any_of(known, [&](std::string_view each) {
    return each.ends_with('.') ? name.starts_with(each) : name == each;
  });
}

auto Blame(const std::string& name) {
  return [&name](const Error& error) {
    return Error{Errc::kInvalidConfig, fmt::format("'{}': {}", name, error.message)};
  };
}

}  // namespace

Result<Properties> ParseWith(Parser& parser) {
  Properties options;
  if (!parser.Accept("WITH")) return options;
  TRY(parser.Expect("("));
  while (!parser.Accept(")")) {
    const std::string name = boost::to_lower_copy(TRY(parser.Literal()), std::locale::classic());
    if (!options.emplace(name, parser.Accept("=") ? TRY(parser.Literal()) : "true").second)
      return Fail(Errc::kMalformed, "{:.80?} is given twice", name);
    if (!parser.Accept(",") && !parser.Sees(")")) return parser.Expected("',' or ')'");
  }
  return options;
}

Status CheckKnown(const Properties& options, std::span<const std::string_view> known) {
  for (const auto& [name, value] : options) {
    // What follows a misplaced '=' may be a secret.
    const std::string shown = name.substr(0, std::min<size_t>(name.find_first_of("=: "), 80));
    if (!IsKnown(name, known))
      return Fail(Errc::kInvalidConfig, "the parameter '{}' is unknown here; the nearest is '{}'",
                  shown, NearestName(shown, known));
  }
  return {};
}

Properties TakeKnown(Properties& options, std::span<const std::string_view> known) {
  Properties taken;
  std::erase_if(options, [&](const auto& option) {
    return IsKnown(option.first, known) && taken.insert(option).second;
  });
  return taken;
}

std::string TextOf(const Properties& options, const std::string& name) {
  return options.contains(name) ? options.at(name) : "";
}

Result<size_t> ChoiceOf(const Properties& options, const std::string& name,
                        std::initializer_list<std::string_view> words) {
  if (!options.contains(name)) return 0;
  return ParseChoice(options.at(name), words).transform_error(Blame(name));
}

Result<bool> FlagOf(const Properties& options, const std::string& name, bool otherwise) {
  if (!options.contains(name)) return otherwise;
  return ParseBoolean(options.at(name)).transform_error(Blame(name));
}

Result<std::optional<int32_t>> CountOf(const Properties& options, const std::string& name) {
  if (!options.contains(name)) return std::nullopt;
  return static_cast<int32_t>(
      TRY(ParseInteger(options.at(name), 1, INT32_MAX).transform_error(Blame(name))));
}

}  // namespace freshet::stream
