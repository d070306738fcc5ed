#include "catalog/retraction.h"

#include <boost/algorithm/string/predicate.hpp>

namespace freshet {

Status CheckRetracts(const TableInfo& table, std::span<const size_t> columns) {
  const MergeEngine engine = table.options.merge_engine;
  if (engine == MergeEngine::kNone) return {};
  const auto refuse = [&](std::string_view cause) {
    return Fail(
        Errc::kInvalidConfig,
        "table {} cannot follow a source that updates and deletes rows, as {} never takes a "
        "value back",
        table.path, cause);
  };
  if (engine != MergeEngine::kAggregation)
    return refuse(engine == MergeEngine::kFirstRow ? "its first_row merge engine"
                                                   : "its versioned merge engine");
  const Schema& schema = table.descriptor.schema;
  for (const size_t position : columns) {
    const Field& column = schema.columns[position];
    const std::string function =
        column.aggregate ? column.aggregate->function : "last_value_ignore_nulls";
    if (!std::ranges::contains(schema.primary_key, column.name) &&
        !boost::iequals(function, "last_value"))
      return refuse(fmt::format("the function {} of column '{}'", function, column.name));
  }
  if (table.options.delete_behavior == DeleteBehavior::kAllow) return {};
  return refuse("its aggregation merge engine, without table.delete.behavior = allow,");
}

}  // namespace freshet
