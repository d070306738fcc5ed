#pragma once

#include <map>

#include "base/forwarding_disk.h"
#include "base/mutex.h"

namespace freshet {

// The disk through which rowsets' files are written and read. It adds checksums to each file that
// is created, verifies every read, and remembers the rowsets in which any reader has found damage.
// A file's name starts with its rowset's id and a dot. Thread-safe.
class RowsetDisk final : public ForwardingDisk {
 public:
  using ForwardingDisk::ForwardingDisk;

  // See checksummed_file.h. A checksum file itself is opened as it is. The disk outlives the file.
  Result<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) override;

  // Records what is wrong with a rowset, and returns the error for its reader.
  Error NoteDamage(const std::string& rowset, std::string cause);
  // Tells readers of a damaged rowset why it has not been repaired, and returns their error.
  Error Advise(const std::string& rowset, std::string advice);
  void ForgetDamage(const std::string& rowset);
  [[nodiscard]] bool IsDamaged(const std::string& rowset) const;
  // The error of each damaged rowset, by its id.
  [[nodiscard]] std::map<std::string, Error> Damaged() const;

 private:
  struct Damage {
    [[nodiscard]] Error ToError() const { return {Errc::kDamaged, cause + "; " + advice}; }

    std::string cause;
    std::string advice = "the server is repairing it, so try again shortly";
  };

  mutable Mutex mutex_;
  std::map<std::string, Damage> damaged_ GUARDED_BY(mutex_);
};

}  // namespace freshet
