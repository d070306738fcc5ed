#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fluss/handle.hpp"
#include "fluss/records.hpp"
#include "fluss/result.hpp"
#include "fluss/row.hpp"
#include "fluss/scan.hpp"

namespace freshet::client {
class KeyReader;
class Receipt;
class TableWriter;
}  // namespace freshet::client

// A table, its writers and its lookups. All may be used by several threads at once.
//
// A write returns once its row is in the connection's buffer, and waits while that is full. Rows of
// one bucket are stored in the order of their writes, and once each, whatever is retried.
namespace fluss {

// Tells whether one write was stored. It may be dropped unasked.
class WriteResult : public detail::Handle<freshet::client::Receipt> {
 public:
  // Sends the write at once, and waits for the server's answer.
  Result Wait();
};

class AppendWriter : public detail::Handle<freshet::client::TableWriter> {
 public:
  Result Append(const GenericRow& row);
  Result Append(const GenericRow& row, WriteResult& out);

  // Each row goes to the partition and bucket that its values name.
  Result AppendArrowBatch(const std::shared_ptr<arrow::RecordBatch>& batch);
  Result AppendArrowBatch(const std::shared_ptr<arrow::RecordBatch>& batch, WriteResult& out);
  // The same through Arrow's C data interface. It releases neither structure.
  Result AppendArrowArray(const ArrowSchema& schema, const ArrowArray& array,
                          WriteResult* out = nullptr);

  // Waits for the writes made so far. It reports the first of this writer's failures that neither a
  // Flush() nor a Wait() has reported.
  Result Flush();
};

class UpsertWriter : public detail::Handle<freshet::client::TableWriter> {
 public:
  Result Upsert(const GenericRow& row);
  Result Upsert(const GenericRow& row, WriteResult& out);
  // Only the primary key's columns need be set.
  Result Delete(const GenericRow& row);
  Result Delete(const GenericRow& row, WriteResult& out);
  // As AppendWriter::Flush().
  Result Flush();
};

class Lookuper : public detail::Handle<freshet::client::KeyReader> {
 public:
  // A key whose partition does not exist is not found.
  Result Lookup(const GenericRow& pk_row, LookupResult& out);
};

class PrefixLookuper : public detail::Handle<freshet::client::KeyReader> {
 public:
  Result PrefixLookup(const GenericRow& prefix_row, PrefixLookupResult& out);
};

class TableAppend : public detail::Handle<const freshet::client::OpenTable> {
 public:
  Result CreateWriter(AppendWriter& out);
};

class TableUpsert : public detail::Handle<const freshet::client::OpenTable> {
 public:
  // The writer then changes only these columns, which include the primary key. An empty list throws
  // std::invalid_argument.
  TableUpsert& PartialUpdateByIndex(std::vector<size_t> column_indices);
  TableUpsert& PartialUpdateByName(std::vector<std::string> column_names);

  Result CreateWriter(UpsertWriter& out);

 private:
  std::vector<size_t> indexes_;
  std::vector<std::string> names_;
};

class TableLookup : public detail::Handle<const freshet::client::OpenTable> {
 public:
  Result CreateLookuper(Lookuper& out);
};

// A table with the schema that it had when it was opened. Columns added since are left out of what
// it reads, and are null in what it writes.
class Table : public detail::Handle<const freshet::client::OpenTable> {
 public:
  // A row whose fields can be set by name.
  GenericRow NewRow() const;

  TableAppend NewAppend();
  TableUpsert NewUpsert();
  TableLookup NewLookup();
  TableScan NewScan();
  // The columns are the partition key and the bucket key, which must start the primary key.
  Result NewPrefixLookup(const std::vector<std::string>& lookup_columns, PrefixLookuper& out);

  TableInfo GetTableInfo() const;
  TablePath GetTablePath() const { return GetTableInfo().table_path; }
  bool HasPrimaryKey() const { return GetTableInfo().has_primary_key; }
};

}  // namespace fluss
