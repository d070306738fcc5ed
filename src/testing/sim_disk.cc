#include "testing/sim_disk.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

namespace freshet {
namespace {

constexpr size_t kSectorSize = 512;

std::string ParentOf(const std::string& path) { return std::filesystem::path(path).parent_path(); }
std::string NameOf(const std::string& path) { return std::filesystem::path(path).filename(); }
uint64_t Excess(uint64_t amount, uint64_t over) { return amount - std::min(amount, over); }

}  // namespace

// A file or a directory, both as programs see it and as the platter holds it.
struct SimDisk::Inode {
  // A null inode removes the name. The names of one change reach the disk together.
  using Names = std::map<std::string, InodePtr>;

  static void Apply(const Names& change, Names& to) {
    for (const auto& [name, inode] : change) {
      to.erase(name);
      if (inode) to[name] = inode;
    }
  }

  static void Collect(const InodePtr& inode, std::vector<InodePtr>& all) {
    all.push_back(inode);
    for (const auto& [name, child] : inode->names) Collect(child, all);
  }

  [[nodiscard]] uint64_t TotalBytes() const {
    uint64_t total = bytes.size();
    for (const auto& [name, child] : names) total += child->TotalBytes();
    return total;
  }

  void ChangeNames(Names change) {
    Apply(change, names);
    unsynced_names.push_back(std::move(change));
  }

  void MarkDirty(size_t begin, size_t end) {
    for (size_t sector = begin / kSectorSize; sector * kSectorSize < end; ++sector) {
      dirty.insert(sector);
    }
  }

  void StoreSector(size_t sector) {
    const size_t begin = sector * kSectorSize;
    if (begin >= stored_bytes.size()) return;
    const size_t size = std::min(kSectorSize, stored_bytes.size() - begin);
    const size_t copied = begin < bytes.size() ? bytes.copy(&stored_bytes[begin], size, begin) : 0;
    std::fill_n(&stored_bytes[begin + copied], size - copied, '\0');
  }

  void StoreAll() {
    stored_bytes.resize(bytes.size());
    for (const size_t sector : std::exchange(dirty, {})) StoreSector(sector);
    for (const Names& change : std::exchange(unsynced_names, {})) Apply(change, stored_names);
  }

  // The sectors that miss the disk are not tried again, as in Linux.
  void StoreSomeBytes(std::mt19937_64& random) {
    const auto [low, high] = std::minmax<size_t>({stored_bytes.size(), bytes.size()});
    const std::array sizes = {low, high, low + random() % (high - low + 1)};
    stored_bytes.resize(sizes[random() % sizes.size()]);
    const uint64_t loss = in_order ? 0 : random() % 4;
    for (const size_t sector : std::exchange(dirty, {})) {
      if (random() % 3 >= loss) StoreSector(sector);
    }
  }

  void CutPower(std::mt19937_64& random) {
    StoreSomeBytes(random);
    bytes = stored_bytes;
    const size_t prefix = random() % (unsynced_names.size() + 1);
    for (size_t i = 0; i < unsynced_names.size(); ++i) {
      if (in_order ? i < prefix : random() % 2 == 0) Apply(unsynced_names[i], stored_names);
    }
    unsynced_names.clear();
    names = stored_names;
    for (const auto& [name, child] : names) child->CutPower(random);
  }

  bool directory = false;
  bool in_order = false;
  std::weak_ptr<File> lock;

  std::string bytes;
  std::string stored_bytes;
  std::set<size_t> dirty;
  int failures = 0;

  Names names;
  Names stored_names;
  std::vector<Names> unsynced_names;
};

class SimDisk::SimFile final : public File {
 public:
  SimFile(SimDisk& disk, InodePtr inode, std::string path)
      : disk_(disk), inode_(std::move(inode)), path_(std::move(path)) {}

  Result<size_t> Read(uint64_t position, std::span<char> into) override {
    const MutexLock lock(disk_.mutex_);
    TRY(disk_.CheckAlive());
    if (position >= inode_->bytes.size()) return 0;
    const size_t count = inode_->bytes.copy(into.data(), into.size(), position);
    disk_.bytes_read_ += count;
    return count;
  }

  Status Write(uint64_t position, std::initializer_list<std::string_view> pieces) override {
    const MutexLock lock(disk_.mutex_);
    TRY(disk_.CheckAlive());
    std::string bytes;
    for (const std::string_view piece : pieces) bytes.append(piece);
    Status status = disk_.BeginChange();
    if (!status) bytes.resize(disk_.random_() % (bytes.size() + 1));
    const uint64_t room = Excess(disk_.capacity_, disk_.UsedBytes());
    if (const uint64_t limit = inode_->bytes.size() + room; position + bytes.size() > limit) {
      bytes.resize(Excess(limit, position));
      status = Fail(Errc::kDiskFull, "cannot write {}: no space left", path_);
    }
    if (bytes.empty()) return status;
    if (position > inode_->bytes.size()) inode_->bytes.resize(position);
    inode_->bytes.replace(position, bytes.size(), bytes);
    inode_->MarkDirty(position, position + bytes.size());
    return status;
  }

  Status Truncate(uint64_t size) override {
    const MutexLock lock(disk_.mutex_);
    TRY(disk_.BeginChange());
    if (size < inode_->bytes.size()) inode_->MarkDirty(size, inode_->bytes.size());
    inode_->bytes.resize(size);
    return {};
  }

  Result<uint64_t> Size() override {
    const MutexLock lock(disk_.mutex_);
    TRY(disk_.CheckAlive());
    return inode_->bytes.size();
  }

  Status Sync() override {
    disk_.before_sync();
    const MutexLock lock(disk_.mutex_);
    const Status synced = disk_.Sync({inode_}, path_);
    // As in Linux, each open file hears once of bytes that any sync has failed to store.
    if (std::exchange(known_failures_, inode_->failures) == inode_->failures) return synced;
    return Fail(Errc::kIo, "cannot sync {}: input/output error", path_);
  }

 private:
  SimDisk& disk_;
  InodePtr inode_;
  std::string path_;
  int known_failures_ = inode_->failures;
};

SimDisk::SimDisk(uint64_t seed) : random_(seed), root_(std::make_shared<Inode>(true)) {}

Status SimDisk::CheckAlive() const {
  if (halted_) return Fail(Errc::kIo, "the machine has halted");
  return {};
}

Status SimDisk::BeginChange() {
  if (changes_left_ && (*changes_left_)-- == 0) halted_ = true;
  return CheckAlive();
}

Result<SimDisk::InodePtr> SimDisk::Find(const std::string& path) const {
  TRY(CheckAlive());
  InodePtr inode = root_;
  for (const std::filesystem::path& name : std::filesystem::path(path).relative_path()) {
    if (name.empty()) continue;
    const auto found = inode->names.find(name);
    if (found == inode->names.end()) return Fail(Errc::kFileMissing, "{} is missing", path);
    inode = found->second;
  }
  return inode;
}

Result<SimDisk::InodePtr> SimDisk::FindOrMake(const std::string& path, bool directory) {
  TRY(CheckAlive());
  if (Result<InodePtr> found = Find(path)) return found;
  const InodePtr parent = TRY(directory ? FindOrMake(ParentOf(path), true) : Find(ParentOf(path)));
  TRY(BeginChange());
  if (UsedBytes() >= capacity_) return Fail(Errc::kDiskFull, "cannot make {}: no space left", path);
  auto made = std::make_shared<Inode>(directory, parent->in_order);
  parent->ChangeNames({{NameOf(path), made}});
  return made;
}

Status SimDisk::Sync(const std::vector<InodePtr>& inodes, const std::string& path) {
  TRY(BeginChange());
  if (syncs_left_ && (*syncs_left_)-- == 0) {
    sync_has_failed_ = true;
    for (const InodePtr& inode : inodes) {
      if (!inode->dirty.empty()) ++inode->failures;
      inode->StoreSomeBytes(random_);
    }
    return Fail(Errc::kIo, "cannot sync {}: input/output error", path);
  }
  for (const InodePtr& inode : inodes) inode->StoreAll();
  return {};
}

uint64_t SimDisk::UsedBytes() const { return root_->TotalBytes(); }

Result<std::shared_ptr<File>> SimDisk::Open(const std::string& path, OpenMode mode) {
  const MutexLock lock(mutex_);
  InodePtr inode = TRY(mode == OpenMode::kCreate ? FindOrMake(path, false) : Find(path));
  return std::make_shared<SimFile>(*this, std::move(inode), path);
}

Result<std::shared_ptr<File>> SimDisk::Lock(const std::string& path) {
  const MutexLock lock(mutex_);
  const InodePtr inode = TRY(FindOrMake(path, false));
  if (!inode->lock.expired()) return Fail(Errc::kInUse, "{} is locked", path);
  auto file = std::make_shared<SimFile>(*this, inode, path);
  inode->lock = file;
  return file;
}

Status SimDisk::CreateDirectories(const std::string& path) {
  const MutexLock lock(mutex_);
  TRY(FindOrMake(path, true));
  return {};
}

Result<std::vector<std::string>> SimDisk::List(const std::string& directory) {
  const MutexLock lock(mutex_);
  TRY(CheckAlive());
  std::vector<std::string> names;
  if (const Result<InodePtr> found = Find(directory)) {
    for (const auto& [name, inode] : (*found)->names) names.push_back(name);
  }
  return names;
}

Status SimDisk::Remove(const std::string& path) {
  for (const std::string& name : TRY(List(path))) TRY(Remove(fmt::format("{}/{}", path, name)));
  const MutexLock lock(mutex_);
  TRY(BeginChange());
  if (Find(path)) TRY(Find(ParentOf(path)))->ChangeNames({{NameOf(path), nullptr}});
  return {};
}

Status SimDisk::SyncDirectory(const std::string& directory) {
  before_sync();
  const MutexLock lock(mutex_);
  return Sync({TRY(Find(directory))}, directory);
}

Status SimDisk::SyncEverything(const std::string& directory) {
  before_sync();
  const MutexLock lock(mutex_);
  std::vector<InodePtr> all;
  Inode::Collect(root_, all);
  return Sync(all, directory);
}

Result<DiskSpace> SimDisk::Space(const std::string& /*directory*/) {
  const MutexLock lock(mutex_);
  TRY(CheckAlive());
  return DiskSpace{capacity_, Excess(capacity_, UsedBytes())};
}

Status SimDisk::Link(const std::string& from, const std::string& to) {
  const MutexLock lock(mutex_);
  TRY(BeginChange());
  const InodePtr inode = TRY(Find(from));
  if (Find(to)) return Fail(Errc::kIo, "{} exists", to);
  TRY(Find(ParentOf(to)))->ChangeNames({{NameOf(to), inode}});
  return {};
}

Status SimDisk::Rename(const std::string& from, const std::string& to) {
  const MutexLock lock(mutex_);
  TRY(BeginChange());
  const InodePtr inode = TRY(Find(from));
  TRY(Find(ParentOf(to)))->ChangeNames({{NameOf(from), nullptr}, {NameOf(to), inode}});
  return {};
}

bool SimDisk::Exists(const std::string& path) {
  const MutexLock lock(mutex_);
  return Find(path).has_value();
}

void SimDisk::KeepOrder(const std::string& directory) {
  const MutexLock lock(mutex_);
  if (const Result<InodePtr> found = Find(directory)) (*found)->in_order = true;
}

void SimDisk::HaltAfter(int changes) {
  const MutexLock lock(mutex_);
  changes_left_ = changes;
}

void SimDisk::FailSyncAfter(int syncs) {
  const MutexLock lock(mutex_);
  syncs_left_ = syncs;
}

void SimDisk::SetFreeBytes(uint64_t bytes) {
  const MutexLock lock(mutex_);
  capacity_ = UsedBytes() + bytes;
}

void SimDisk::Revive() {
  const MutexLock lock(mutex_);
  changes_left_ = syncs_left_ = std::nullopt;
  halted_ = sync_has_failed_ = false;
}

void SimDisk::ReleaseLocks() {
  const MutexLock lock(mutex_);
  std::vector<InodePtr> all;
  Inode::Collect(root_, all);
  for (const InodePtr& inode : all) inode->lock.reset();
}

void SimDisk::CutPower() {
  Revive();
  const MutexLock lock(mutex_);
  root_->CutPower(random_);
}

bool SimDisk::halted() const {
  const MutexLock lock(mutex_);
  return halted_;
}

bool SimDisk::sync_has_failed() const {
  const MutexLock lock(mutex_);
  return sync_has_failed_;
}

uint64_t SimDisk::bytes_read() const {
  const MutexLock lock(mutex_);
  return bytes_read_;
}

}  // namespace freshet
