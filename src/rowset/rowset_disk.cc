#include "rowset/rowset_disk.h"

#include "rowset/checksummed_file.h"

namespace freshet {
namespace {

template <typename T>
Result<T> Reported(RowsetDisk& disk, std::string_view path, Result<T> result) {
  if (result || result.error().code != Errc::kDamaged) return result;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::unexpected(
      disk.NoteDamage(std::string(name.substr(0, name.find('.'))), result.error().message));
}

// Tells the disk of the damage that its reads find.
class ReportingFile final : public File {
 public:
  ReportingFile(RowsetDisk& disk, std::string path, std::shared_ptr<File> file)
      : disk_(disk), path_(std::move(path)), file_(std::move(file)) {}

  Result<size_t> Read(uint64_t position, std::span<char> into) override {
    return Reported(disk_, path_, file_->Read(position, into));
  }
  Status Write(uint64_t position, std::initializer_list<std::string_view> pieces) override {
    return file_->Write(position, pieces);
  }
  Status Truncate(uint64_t size) override { return file_->Truncate(size); }
  Result<uint64_t> Size() override { return file_->Size(); }
  Status Sync() override { return file_->Sync(); }

 private:
  RowsetDisk& disk_;
  const std::string path_;
  const std::shared_ptr<File> file_;
};

}  // namespace

Result<std::shared_ptr<File>> RowsetDisk::Open(const std::string& path, OpenMode mode) {
  if (path.ends_with(kChecksumSuffix)) return inner().Open(path, mode);
  if (mode == OpenMode::kCreate) return CreateChecksummed(inner(), path);
  std::shared_ptr<File> file = TRY(Reported(*this, path, OpenChecksummed(inner(), path)));
  return std::make_shared<ReportingFile>(*this, path, std::move(file));
}

Error RowsetDisk::NoteDamage(const std::string& rowset, std::string cause) {
  const MutexLock lock(mutex_);
  Damage& damage = damaged_[rowset];
  damage.cause = std::move(cause);
  return damage.ToError();
}

Error RowsetDisk::Advise(const std::string& rowset, std::string advice) {
  const MutexLock lock(mutex_);
  Damage& damage = damaged_[rowset];
  damage.advice = std::move(advice);
  return damage.ToError();
}

void RowsetDisk::ForgetDamage(const std::string& rowset) {
  const MutexLock lock(mutex_);
  damaged_.erase(rowset);
}

bool RowsetDisk::IsDamaged(const std::string& rowset) const {
  const MutexLock lock(mutex_);
  return damaged_.contains(rowset);
}

std::map<std::string, Error> RowsetDisk::Damaged() const {
  const MutexLock lock(mutex_);
  std::map<std::string, Error> errors;
  for (const auto& [rowset, damage] : damaged_) errors.emplace(rowset, damage.ToError());
  return errors;
}

}  // namespace freshet
