#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "sql/output.h"

struct ArrowArray;
struct ArrowSchema;

namespace freshet {

// Encodes record batches as an Arrow IPC stream, or as a Parquet file. It releases what it is
// given.
class ArrowStream {
 public:
  // `format` is kArrow or kParquet. The bytes are appended to `out`, which outlives it.
  ArrowStream(ResultFormat format, std::string& out);
  ~ArrowStream();

  Status Begin(ArrowSchema& schema);
  Status Write(ArrowArray& batch);
  Status Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace freshet
