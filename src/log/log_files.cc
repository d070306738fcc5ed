#include "log/log_files.h"

#include <array>
#include <limits>
#include <utility>

#include "base/units.h"

namespace freshet {
namespace {

constexpr std::array kExtensions = {"log", "annex", "index"};

std::string Name(const FileId& id) {
  return fmt::format("{:020}.{}", id.segment, kExtensions[std::to_underlying(id.kind)]);
}

// Other names, such as a file manager's own files, are passed over.
Result<std::vector<int64_t>> ListNumbers(Disk& disk, const std::string& directory, int64_t max) {
  std::vector<int64_t> numbers;
  for (const std::string& name : TRY(disk.List(directory))) {
    const Result<int64_t> number = ParseInteger(name, 0, max);
    if (number && fmt::to_string(*number) == name) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

std::string LogFiles::Directory(int64_t owner) const { return fmt::format("{}/{}", root_, owner); }

std::string LogFiles::Directory(StorageId log) const {
  return fmt::format("{}/{}", Directory(log.owner), log.bucket);
}

std::string LogFiles::Path(const FileId& id) const { return Directory(id.log) + "/" + Name(id); }

Result<std::shared_ptr<File>> LogFiles::Open(const FileId& id, OpenMode mode) {
  {
    const MutexLock lock(mutex_);
    if (const auto found = recent_.find(id); found != recent_.end()) return found->second;
    if (auto node = older_.extract(id)) return recent_.insert(std::move(node)).position->second;
  }
  if (mode == OpenMode::kCreate) TRY(disk_.CreateDirectories(Directory(id.log)));
  std::shared_ptr<File> file = TRY(disk_.Open(Path(id), mode));
  Generation closing;  // Outlives the lock.
  const MutexLock lock(mutex_);
  if (recent_.size() >= max_open_ / 2) closing = std::exchange(older_, std::exchange(recent_, {}));
  return recent_.emplace(id, std::move(file)).first->second;
}

Status LogFiles::Read(const FileId& id, uint64_t position, std::span<char> into) {
  const size_t size = TRY(TRY(Open(id))->Read(position, into));
  if (size == into.size()) return {};
  return Fail(Errc::kDamaged, "{} is cut short at byte {}", Path(id), position + size);
}

Status LogFiles::Remove(const FileId& id) {
  {
    const MutexLock lock(mutex_);
    recent_.erase(id);
    older_.erase(id);
  }
  return disk_.Remove(Path(id));
}

Status LogFiles::SyncNames(StorageId log) {
  TRY(disk_.SyncDirectory(Directory(log)));
  TRY(disk_.SyncDirectory(Directory(log.owner)));
  return disk_.SyncDirectory(root_);
}

Result<std::vector<int64_t>> LogFiles::ListOwners() {
  return ListNumbers(disk_, root_, std::numeric_limits<int64_t>::max());
}

Result<std::vector<StorageId>> LogFiles::ListLogs(int64_t owner) {
  std::vector<StorageId> logs;
  for (const int64_t bucket :
       TRY(ListNumbers(disk_, Directory(owner), std::numeric_limits<int32_t>::max()))) {
    logs.push_back({owner, static_cast<int32_t>(bucket)});
  }
  return logs;
}

Result<std::vector<FileId>> LogFiles::ListFiles(StorageId log) {
  std::vector<FileId> files;
  for (const std::string& name : TRY(disk_.List(Directory(log)))) {
    const Result<int64_t> base =
        ParseInteger(name.substr(0, name.find('.')), 0, std::numeric_limits<int64_t>::max());
    if (!base) continue;
    for (const FileKind kind : kFileKinds) {
      if (const FileId id{log, Offset{*base}, kind}; Name(id) == name) files.push_back(id);
    }
  }
  return files;
}

Status LogFiles::RemoveLog(StorageId log) {
  {
    const MutexLock lock(mutex_);
    for (Generation* open : {&recent_, &older_})
      std::erase_if(*open, [&](const auto& entry) { return entry.first.log == log; });
  }
  return disk_.Remove(Directory(log));
}

Status LogFiles::RemoveLogs(int64_t owner) {
  for (const StorageId log : TRY(ListLogs(owner))) TRY(disk_.Remove(Directory(log)));
  // An open file would keep its space.
  CloseIdle();
  CloseIdle();
  return {};
}

Status LogFiles::RemoveOwner(int64_t owner) { return disk_.Remove(Directory(owner)); }

void LogFiles::CloseIdle() {
  Generation closing;  // Outlives the lock.
  const MutexLock lock(mutex_);
  closing = std::exchange(older_, std::exchange(recent_, {}));
}

size_t LogFiles::open_count() const {
  const MutexLock lock(mutex_);
  return recent_.size() + older_.size();
}

}  // namespace freshet
