#include "cdc/flow/strategy.h"

#include <boost/algorithm/string/predicate.hpp>

namespace freshet::cdc {
namespace {

using Row = std::span<const Value>;

Result<std::vector<size_t>> ColumnsOf(const Spec& spec, const Destination& to) {
  if (spec.strategy == "ROUND_ROBIN" && !to.key.empty())
    return Fail(Errc::kInvalidConfig,
                "table {} has a primary key, and ROUND_ROBIN would break the order of a key's "
                "changes; choose PRIMARY_KEY",
                to.name);
  std::vector<size_t> columns;
  for (const std::string& name : spec.strategy_columns) {
    const std::optional<size_t> found = FindField(to.columns, name);
    if (!found)
      return Fail(Errc::kInvalidConfig, "partitioning.columns: table {} has no column {:?}",
                  to.name, name);
    columns.push_back(*found);
  }
  return columns;
}

}  // namespace

Status Strategy::Check(const Spec& spec, const TableName& name, const Layout& layout) {
  return ColumnsOf(spec, {name, layout}).transform([](const auto&) {});
}

Result<Strategy> Strategy::For(const Spec& spec, const Sink& sink, const Destination& to) {
  const std::vector<size_t> columns = TRY(ColumnsOf(spec, to));
  if (spec.strategy == "TABLE_ID") return Strategy{[&](Row) { return to.hash; }};
  if (spec.strategy == "PRIMARY_KEY")
    return Strategy{[&](Row row) { return HashOf(to.hash, to.identity, row); }};
  if (spec.strategy == "ROUND_ROBIN")
    return Strategy{[turn = uint64_t{0}](Row) mutable { return turn++; }};
  if (spec.strategy == "COLUMNS") {
    const auto in_key = [&](size_t i) { return std::ranges::contains(to.identity, i); };
    return Strategy{[&to, columns](Row row) { return HashOf(to.hash, columns, row); },
                    !to.key.empty() && !std::ranges::all_of(columns, in_key)};
  }
  return Strategy{[&](Row row) { return sink.Choose(to, row); }};
}

}  // namespace freshet::cdc
