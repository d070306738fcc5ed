#pragma once

#include "lake/store/store.h"

namespace freshet {

// Files with consecutive numbers, of which making the next one is a commit. The oldest are removed
// first. The store outlives it. Not thread-safe.
class NumberedLog {
 public:
  struct Naming {
    std::string folder;
    std::string prefix;
    std::string suffix;
    int digits = 1;
    int64_t first = 1;
  };
  struct Entry {
    int64_t number = 0;
    std::string bytes;
  };

  NumberedLog(FileStore& store, Naming naming) : store_(store), naming_(std::move(naming)) {}

  [[nodiscard]] std::string PathOf(int64_t number) const;
  // None if the name is not that of an entry.
  [[nodiscard]] std::optional<int64_t> NumberOf(std::string_view name) const;
  // When each entry was made.
  Result<std::map<int64_t, Timestamp>> List();

  // The newest that this object has seen or made.
  [[nodiscard]] const std::optional<Entry>& last() const { return last_; }
  // Whether that entry is still there, as it was.
  Result<bool> HasLast();
  // Moves on to the entry after the last, and returns whether there is one.
  Result<bool> Step();
  // Moves on to the newest entry.
  Status Refresh();
  // Starts again at an entry that exists.
  Status Seek(int64_t number);
  // Makes the entry after the last, unless another has. No two calls may have the same bytes. After
  // a failure it may have been made or not.
  Result<bool> Append(std::string bytes);

  // Removes the entries below `kept` that were followed by another before `before`. Two always
  // stay. Returns the first that is left, if it removed any.
  Result<std::optional<int64_t>> Trim(Timestamp before, int64_t kept = INT64_MAX);

 private:
  FileStore& store_;
  const Naming naming_;
  std::optional<Entry> last_;
};

}  // namespace freshet
