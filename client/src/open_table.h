#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cluster.h"
#include "columns.h"
#include "format/table_descriptor.h"
#include "format/value.h"

namespace freshet::client {

class WriteBuffer;

// What a connection is made of.
struct Session {
  std::shared_ptr<Cluster> cluster;
  std::shared_ptr<WriteBuffer> buffer;
};

// Fails unless a call names a partition exactly if the table has them.
Done CheckPartitioned(const fluss::TableInfo& table, bool named);

// A table as it was when it was opened. Thread-safe.
class OpenTable {
 public:
  static Outcome<std::shared_ptr<const OpenTable>> Open(const Session& session, const Path& path);

  [[nodiscard]] Cluster& cluster() const { return *session.cluster; }
  [[nodiscard]] TableId id() const { return TableId{info.table_id}; }
  [[nodiscard]] std::string name() const { return info.table_path.ToString(); }
  [[nodiscard]] const TableFormat& format() const { return columns->format; }

  // The columns of any of the table's schemas. It may ask a server.
  Outcome<std::shared_ptr<const Columns>> ColumnsOf(SchemaId schema_id) const;
  // The positions of columns that were chosen by position or by name.
  [[nodiscard]] Outcome<std::vector<size_t>> Resolve(std::span<const size_t> indexes,
                                                     std::span<const std::string> names) const;

  // Makes `name` that of a whole row's partition, or empty if the table has none.
  Done PartitionOf(std::span<const Value> row, std::string& name) const;
  [[nodiscard]] Owner OwnerOf(const std::string& partition_name) const;
  [[nodiscard]] Outcome<Placement> Place(std::optional<int64_t> partition) const;

  Session session;
  fluss::TableInfo info;
  TableDescriptor descriptor;
  std::shared_ptr<const Columns> columns;
  std::vector<size_t> partition_positions;

 private:
  mutable std::mutex mutex_;
  mutable std::map<SchemaId, std::shared_ptr<const Columns>> other_schemas_;
};

}  // namespace freshet::client
