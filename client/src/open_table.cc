#include "open_table.h"

#include "descriptions.h"
#include "format/partition_name.h"

namespace freshet::client {

Done CheckPartitioned(const fluss::TableInfo& table, bool named) {
  if (table.is_partitioned == named) return {};
  return Refused("{} is {}partitioned, but the call names {} partition",
                 table.table_path.ToString(), named ? "not " : "", named ? "a" : "no");
}

Outcome<std::shared_ptr<const OpenTable>> OpenTable::Open(const Session& session,
                                                          const Path& path) {
  const std::string reply = TRY(session.cluster->Ask(AboutTable(ApiKey::kGetTableInfo, path)));
  const Description description = TRY(ReadTableInfo(reply));
  auto table = std::make_shared<OpenTable>();
  table->session = session;
  table->descriptor = TRY(ParseTableDescriptor(description.json));
  table->info = PublicInfo(path, description, table->descriptor);
  const Encodings encodings = TRY(ParseEncodings(table->descriptor.properties));
  table->columns =
      std::make_shared<Columns>(table->descriptor.schema.columns, description.schema_id, encodings);
  table->partition_positions = TRY(table->Resolve({}, table->descriptor.partition_key));
  return table;
}

Outcome<std::shared_ptr<const Columns>> OpenTable::ColumnsOf(SchemaId schema_id) const {
  if (schema_id == format().schema_id) return columns;
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Columns>& known = other_schemas_[schema_id];
  if (!known) {
    const std::string reply = TRY(cluster().Ask(GetSchema(info.table_path, schema_id)));
    Schema schema = TRY(ParseSchema(TRY(ReadSchema(reply)).json));
    known = std::make_shared<Columns>(std::move(schema.columns), schema_id, format());
  }
  return known;
}

Outcome<std::vector<size_t>> OpenTable::Resolve(std::span<const size_t> indexes,
                                                std::span<const std::string> names) const {
  std::vector<size_t> positions;
  for (const size_t index : indexes) {
    if (index >= columns->fields.size()) {
      return Refused("{} has {} columns, so it has no column {}", name(), columns->fields.size(),
                     index);
    }
    positions.push_back(index);
  }
  for (const std::string& column : names) {
    const auto position = descriptor.schema.Find(column);
    if (!position) return Refused("{} has no column '{}'", name(), column);
    positions.push_back(*position);
  }
  return positions;
}

Done OpenTable::PartitionOf(std::span<const Value> row, std::string& name) const {
  name.clear();
  for (const size_t position : partition_positions) {
    const Field& column = columns->fields[position];
    if (row[position].null) return Refused("the partition column '{}' is null", column.name);
    const std::string text = PartitionText(column.type, row[position]);
    // Either would make the name that of other values.
    if (text.empty() || text.contains('$')) {
      return Failed(ErrorCode::PARTITION_SPEC_INVALID_EXCEPTION,
                    "{:.200?} in column '{}' cannot name a partition", text, column.name);
    }
    if (!name.empty()) name += '$';
    name += text;
  }
  return {};
}

Owner OpenTable::OwnerOf(const std::string& partition_name) const {
  return {info.table_path, info.is_partitioned ? std::optional(partition_name) : std::nullopt};
}

Outcome<Placement> OpenTable::Place(std::optional<int64_t> partition) const {
  TRY(CheckPartitioned(info, partition.has_value()));
  Owner owner{info.table_path};
  if (partition) owner.partition = PartitionId{*partition};
  return cluster().Place(owner, id());
}

}  // namespace freshet::client
