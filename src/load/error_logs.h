#pragma once

#include <deque>
#include <string>

#include "base/mutex.h"
#include "table/storage.h"

namespace freshet {

// The lists of rows that loads have rejected. A name cannot be guessed, so whoever has it may read.
// Thread-safe.
class ErrorLogs {
 public:
  // The storage outlives it.
  explicit ErrorLogs(const Storage& storage)
      : storage_(storage), folder_(storage.settings.data_dir + "/load-errors") {}

  // Returns its name. It makes room by removing the oldest.
  Result<std::string> Add(std::string_view text);
  [[nodiscard]] Result<std::string> Read(const std::string& name) const;

 private:
  const Storage& storage_;
  const std::string folder_;
  Mutex mutex_;
};

}  // namespace freshet
