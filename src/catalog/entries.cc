#include "catalog/entries.h"

#include <fmt/ranges.h>

#include "base/bytes.h"

namespace freshet {
namespace {

std::unexpected<Error> Damaged(std::string_view what) {
  return Fail(Errc::kDamaged, "the catalog holds a damaged {}", what);
}

}  // namespace

std::string Encode(const DatabaseInfo& database) {
  std::string out;
  PutSized(out, database.name);
  Put<Timestamp>(out, database.created);
  Put<Timestamp>(out, database.modified);
  return out + ToJson(database.descriptor);
}

Result<DatabaseInfo> DecodeDatabase(std::string_view stored) {
  ByteReader in(stored);
  DatabaseInfo database;
  database.name = in.Sized();
  database.created = in.Get<Timestamp>();
  database.modified = in.Get<Timestamp>();
  if (!in.ok()) return Damaged("database");
  database.descriptor = TRY(ParseDatabaseDescriptor(in.rest()));
  return database;
}

std::string Encode(const TableInfo& table) {
  std::string out;
  Put<TableId>(out, table.id);
  PutSized(out, table.path.database);
  PutSized(out, table.path.table);
  Put<SchemaId>(out, table.schema_id());
  for (const int32_t width : table.earlier_widths) Put<int32_t>(out, width);
  Put<Timestamp>(out, table.created);
  Put<Timestamp>(out, table.modified);
  return out + ToJson(table.descriptor);
}

Result<TableInfo> DecodeTable(std::string_view stored) {
  ByteReader in(stored);
  TableInfo table;
  table.id = in.Get<TableId>();
  table.path.database = in.Sized();
  table.path.table = in.Sized();
  for (auto id = in.Get<SchemaId>(); id > 1; --id)
    table.earlier_widths.push_back(in.Get<int32_t>());
  table.created = in.Get<Timestamp>();
  table.modified = in.Get<Timestamp>();
  if (!in.ok()) return Damaged("table");
  table.descriptor = TRY(ParseTableDescriptor(in.rest()));
  table.options = TRY(ParseTableOptions(table.descriptor.properties));
  return table;
}

std::string Encode(const PartitionInfo& partition) {
  std::string out;
  Put<PartitionId>(out, partition.id);
  Put<TableId>(out, partition.table);
  Put<int32_t>(out, partition.bucket_count);
  for (const std::string& value : partition.values) PutSized(out, value);
  return out;
}

Result<PartitionInfo> DecodePartition(std::string_view stored) {
  ByteReader in(stored);
  PartitionInfo partition;
  partition.id = in.Get<PartitionId>();
  partition.table = in.Get<TableId>();
  partition.bucket_count = in.Get<int32_t>();
  while (!in.rest().empty()) partition.values.emplace_back(in.Sized());
  if (!in.ok()) return Damaged("partition");
  partition.name = fmt::to_string(fmt::join(partition.values, "$"));
  return partition;
}

}  // namespace freshet
