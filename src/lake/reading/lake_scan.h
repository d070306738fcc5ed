#pragma once

#include <functional>

#include "format/arrow_writer.h"
#include "lake/tiering/open_tables.h"
#include "lake/tiering/records.h"
#include "table/bucket_view.h"

// What queries read of the lake.
namespace freshet {

// Some rows of one partition, for one thread to read.
struct LakePiece {
  // Gives null at the end.
  using Rows = std::move_only_function<Result<std::shared_ptr<const ArrowWriter>>()>;

  PartitionValues partition;
  int64_t rows = 0;  // At most.
  // The columns are found by name, and outlive the rows.
  std::function<Result<Rows>(const ArrowLayout& columns)> read;
};

// Thread-safe.
class LakeScanner {
 public:
  // The arguments outlive it.
  LakeScanner(Catalog& catalog, TieringRecords& records, OpenTables& tables)
      : catalog_(catalog), records_(records), tables_(tables) {}

  // All of the lake table's rows.
  Result<std::vector<LakePiece>> Whole(const std::shared_ptr<const TableInfo>& table);
  // Those that a view lacks, as the server has released them. It leaves the lake alone if there can
  // be none.
  Result<std::vector<LakePiece>> Released(const TableView& view, std::optional<Timestamp> at);

 private:
  Catalog& catalog_;
  TieringRecords& records_;
  OpenTables& tables_;
};

// The table as its lake table has it, with the lake's own columns after its own.
std::shared_ptr<const Table> WithLakeColumns(const TableInfo& table);

}  // namespace freshet
