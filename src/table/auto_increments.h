#pragma once

#include <vector>

#include "catalog/catalog.h"

namespace freshet {

// The auto-increment values that one bucket has reserved in the catalog. Its table has such a
// column. Not thread-safe.
class AutoIncrements {
 public:
  // Makes sure that the next `count` calls of Take() succeed. Fails with kMalformed if the
  // column's type has too few values left.
  Status Reserve(Catalog& catalog, const TableInfo& table, int64_t count);
  Result<int64_t> Take(Catalog& catalog, const TableInfo& table);

 private:
  struct Range {
    int64_t next = 0;
    int64_t end = 0;
  };

  std::vector<Range> ranges_;  // In rising order.
  int64_t count_ = 0;
};

}  // namespace freshet
