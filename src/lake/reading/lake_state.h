#pragma once

#include "lake/rows/file_writer.h"
#include "lake/tiering/open_tables.h"
#include "lake/tiering/records.h"

namespace freshet {

// A lake table's newest files, with what it takes to read them.
struct LakeState {
  // Fails if the lake has less than the server has heard. It leaves out the files of the dropped
  // partitions that tiering has yet to remove.
  static Result<std::shared_ptr<const LakeState>> Load(
      const Catalog& catalog, OpenTables& tables, const TieringRecords& records,
      const std::shared_ptr<const TableInfo>& table);

  FileSpace space;
  Removal removal = Removal::kRewrite;
  Files files;
};

}  // namespace freshet
