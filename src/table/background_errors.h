#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "table/storage.h"

namespace freshet {

struct BackgroundError {
  std::string message;
  Timestamp time;
};

// The background work that has failed, and not succeeded since. Thread-safe.
class BackgroundErrors {
 public:
  // `storage` outlives it.
  explicit BackgroundErrors(const Storage& storage) : storage_(storage) {}

  // Notes how work has gone. A failure of the work for one table ends with that table.
  void Report(const std::string& work, const Status& status, std::optional<TableId> table = {});
  // By the name of the work.
  std::map<std::string, BackgroundError> All();

 private:
  struct Entry {
    BackgroundError last_error;
    std::optional<TableId> table;
  };

  const Storage& storage_;
  Mutex mutex_;
  std::map<std::string, Entry> entries_ GUARDED_BY(mutex_);
};

}  // namespace freshet
