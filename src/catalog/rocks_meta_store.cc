#include <rocksdb/db.h>
#include <rocksdb/file_system.h>

#include <map>

#include "base/mutex.h"
#include "base/rocks.h"
#include "catalog/meta_store.h"

namespace freshet {
namespace {

using rocksdb::IOStatus;

// After a failed sync, the end of a file may never reach the disk and leave a hole, and RocksDB
// cannot open a manifest with one. So the file is cut back to what was last synced.
class WholeFile final : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  using FSWritableFileOwnerWrapper::FSWritableFileOwnerWrapper;

  IOStatus Sync(const rocksdb::IOOptions& options, rocksdb::IODebugContext* debug) override {
    const uint64_t size = target()->GetFileSize(options, debug);
    IOStatus status = target()->Sync(options, debug);
    if (status.ok()) {
      synced_size_ = size;
    } else if (target()->Truncate(synced_size_, options, debug).ok()) {
      target()->Sync(options, debug).PermitUncheckedError();
    }
    return status;
  }

 private:
  uint64_t synced_size_ = 0;
};

class WholeFiles final : public rocksdb::FileSystemWrapper {
 public:
  using FileSystemWrapper::FileSystemWrapper;

  [[nodiscard]] const char* Name() const override { return "WholeFiles"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           rocksdb::IODebugContext* debug) override {
    IOStatus status = target()->NewWritableFile(path, options, file, debug);
    if (status.ok()) *file = std::make_unique<WholeFile>(std::move(*file));
    return status;
  }
};

struct WholeFilesEnv final : rocksdb::EnvWrapper {
  explicit WholeFilesEnv(rocksdb::Env& env) : EnvWrapper(&env) {
    file_system_ = std::make_shared<WholeFiles>(env.GetFileSystem());
  }
};

class RocksMetaStore final : public MetaStore {
 public:
  RocksMetaStore(rocksdb::Env& env, std::string directory)
      : env_(env), options_(BaseRocksOptions(env_)), directory_(std::move(directory)) {
    options_.write_buffer_size = size_t{4} << 20;
    options_.compression = rocksdb::kLZ4Compression;
  }

  Status Open() {
    const MutexLock lock(mutex_);
    return Reopen();
  }

  Status OpenToRead() {
    const MutexLock lock(mutex_);
    options_.create_if_missing = false;
    options_.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
    return Check(rocksdb::DB::OpenForReadOnly(options_, directory_, &db_));
  }

  Result<Entries> Scan(std::string_view prefix) override {
    const MutexLock lock(mutex_);
    TRY(Repair());
    Entries found;
    const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator({}));
    for (entry->Seek(prefix); entry->Valid() && entry->key().starts_with(prefix); entry->Next()) {
      found.emplace_back(entry->key().ToString(), entry->value().ToString());
    }
    TRY(Check(entry->status()));
    return found;
  }

  Status Commit(const std::vector<Change>& changes) override {
    const MutexLock lock(mutex_);
    TRY(Repair());
    std::vector<Change> undo;
    for (const Change& change : changes) {
      std::string before;
      const rocksdb::Status status = db_->Get({}, change.key, &before);
      if (!status.IsNotFound()) TRY(Check(status));
      undo.push_back({change.key, status.ok() ? std::optional(std::move(before)) : std::nullopt});
    }
    Status status = Write(changes);
    if (!status) undo_ = std::move(undo);
    return status;
  }

  Status Compact() override {
    const MutexLock lock(mutex_);
    TRY(Repair());
    TRY(Check(db_->Flush({})));
    rocksdb::CompactRangeOptions options;
    options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForce;
    return Check(db_->CompactRange(options, nullptr, nullptr));
  }

 private:
  [[nodiscard]] Status Check(const rocksdb::Status& status) const {
    return FromRocks(status, directory_);
  }

  Status Reopen() REQUIRES(mutex_) {
    db_.reset();
    return Check(rocksdb::DB::Open(options_, directory_, &db_));
  }

  Status Write(const std::vector<Change>& changes) REQUIRES(mutex_) {
    rocksdb::WriteBatch batch;
    for (const auto& [key, value] : changes) {
      TRY(Check(value ? batch.Put(key, *value) : batch.Delete(key)));
    }
    rocksdb::WriteOptions options;
    options.sync = true;
    return Check(db_->Write(options, &batch));
  }

  // RocksDB stops writing after a failure. Reopening revives it, but may also apply the failed
  // commit, which is therefore taken back.
  Status Repair() REQUIRES(mutex_) {
    if (!undo_) return {};
    TRY(Reopen());
    TRY(Write(*undo_));
    undo_.reset();
    return {};
  }

  WholeFilesEnv env_;
  rocksdb::Options options_;
  std::string directory_;
  Mutex mutex_;
  std::unique_ptr<rocksdb::DB> db_ GUARDED_BY(mutex_);
  std::optional<std::vector<Change>> undo_ GUARDED_BY(mutex_);
};

}  // namespace

Result<std::unique_ptr<MetaStore>> OpenRocksMetaStore(rocksdb::Env& env,
                                                      const std::string& directory) {
  auto store = std::make_unique<RocksMetaStore>(env, directory);
  TRY(store->Open());
  return store;
}

Result<std::unique_ptr<MetaStore>> ReadRocksMetaStore(rocksdb::Env& env,
                                                      const std::string& directory) {
  auto store = std::make_unique<RocksMetaStore>(env, directory);
  TRY(store->OpenToRead());
  return store;
}

}  // namespace freshet
