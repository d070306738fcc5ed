#include "stream/codec/avro_evolution.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

namespace freshet::stream {

std::vector<std::optional<size_t>> MatchAvroFields(const AvroType& record,
                                                   std::span<const Field> columns,
                                                   const AvroHistory& history) {
  std::vector<std::optional<size_t>> places(record.names.size());
  std::vector<bool> taken(columns.size());
  const auto match = [&](const auto& is_column) {
    for (size_t field = 0; field < places.size(); ++field) {
      for (size_t column = 0; !places[field] && column < columns.size(); ++column) {
        if (taken[column] || !is_column(field, columns[column])) continue;
        places[field] = column;
        taken[column] = true;
      }
    }
  };
  match([&](size_t field, const Field& column) { return record.names[field] == column.name; });
  match([&](size_t field, const Field& column) {
    return std::ranges::contains(record.aliases[field], column.name);
  });
  match([&](size_t field, const Field& column) {
    return history.IsOtherName(column, record.names[field]);
  });
  match([&](size_t field, const Field& column) {
    return boost::iequals(record.names[field], column.name);
  });
  match([&](size_t field, const Field& column) {
    return std::ranges::any_of(record.aliases[field], [&](const std::string& alias) {
      return boost::iequals(alias, column.name);
    });
  });
  return places;
}

AvroHistory::AvroHistory(std::vector<AvroSchemaPtr> versions, std::span<const Field> columns)
    : versions_(std::move(versions)) {
  for (const AvroSchemaPtr& version : versions_) {
    const AvroType& root = version->root();
    if (root.kind == AvroType::Kind::kRecord) LearnRecord(root, columns);
  }
}

void AvroHistory::Learn(const AvroType& type, const DataType& column) {
  using enum AvroType::Kind;
  if (!column.nested() || !learnt_.emplace(&type, &column).second) return;
  if (type.kind == kUnion) {
    for (const AvroType* branch : type.children) Learn(*branch, column);
  } else if (type.kind == kRecord && column.kind == TypeKind::kRow) {
    LearnRecord(type, column.children);
  } else if ((type.kind == kArray || type.kind == kMap) && column.kind != TypeKind::kRow) {
    Learn(*type.children[0], column.children.back().type);
  }
}

void AvroHistory::LearnRecord(const AvroType& record, std::span<const Field> columns) {
  const std::vector<std::optional<size_t>> places = MatchAvroFields(record, columns, *this);
  for (size_t field = 0; field < places.size(); ++field) {
    if (!places[field]) continue;
    const Field& column = columns[*places[field]];
    Column& known = columns_[&column];
    known.names.insert(record.names[field]);
    known.names.insert_range(record.aliases[field]);
    if (!std::exchange(known.seen, true) && record.defaults[field])
      known.fallback = Default{record.children[field], *record.defaults[field]};
    Learn(*record.children[field], column.type);
  }
}

bool AvroHistory::IsOtherName(const Field& column, const std::string& name) const {
  const auto found = columns_.find(&column);
  return found != columns_.end() && found->second.names.contains(name);
}

std::optional<AvroHistory::Default> AvroHistory::DefaultOf(const Field& column) const {
  const auto found = columns_.find(&column);
  return found == columns_.end() ? std::nullopt : found->second.fallback;
}

}  // namespace freshet::stream
