#pragma once

#include <memory>
#include <string>

#include "base/result.h"

struct ArrowArray;
struct ArrowSchema;

namespace freshet {

// Encodes record batches as an Arrow IPC stream. It releases what it is given.
class ArrowStream {
 public:
  // The bytes are appended to `out`, which outlives it.
  explicit ArrowStream(std::string& out);
  ~ArrowStream();

  Status Begin(ArrowSchema& schema);
  Status Write(ArrowArray& batch);
  Status Finish();

 private:
  class Sink;
  std::unique_ptr<Sink> sink_;
};

}  // namespace freshet
