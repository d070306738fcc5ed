#include "format/schema_mapping.h"

#include <algorithm>
#include <ranges>

namespace freshet {

SchemaMapping::SchemaMapping(std::span<const Field> from, std::span<const Field> to)
    : SchemaMapping(IdsOfColumns(from), to) {}

SchemaMapping::SchemaMapping(std::span<const int32_t> from, std::span<const Field> to)
    : sources_(to.size()), destinations_(from.size()) {
  // Columns mostly keep their order, so each search starts after the last match.
  auto next = from.begin();
  for (size_t column = 0; column < to.size(); ++column) {
    auto found = std::find(next, from.end(), to[column].id);
    if (found == from.end()) {
      found = std::find(from.begin(), next, to[column].id);
      if (found == next) continue;
    }
    sources_[column] = found - from.begin();
    destinations_[found - from.begin()] = column;
    next = found + 1;
  }
  only_appends_ = std::ranges::equal(destinations_, std::views::iota(0UZ, from.size()));
}

void SchemaMapping::Map(std::span<const Value> stored, std::span<Value> row) const {
  for (auto&& [value, source] : std::views::zip(row, sources_))
    value = source ? stored[*source] : Value{};
}

void SchemaMapping::Map(const ArrowView& stored, ArrowView& rows) const {
  rows.nodes.assign(rows.layout->nodes.size(), {});
  for (const auto& [node, source] : std::views::zip(rows.layout->column_nodes, sources_)) {
    if (!source) continue;
    const size_t first = stored.layout->column_nodes[*source];
    std::copy_n(&stored.nodes[first], stored.layout->nodes[first].end - first, &rows.nodes[node]);
  }
}

std::vector<int32_t> IdsOfColumns(std::span<const Field> columns) {
  return {std::from_range, columns | std::views::transform(&Field::id)};
}

}  // namespace freshet
