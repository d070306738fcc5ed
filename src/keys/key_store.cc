#include "keys/key_store.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/experimental.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/rate_limiter.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>

#include "base/bytes.h"
#include "base/rocks.h"

namespace freshet {
namespace {

constexpr uint32_t kFormatVersion = 1;
constexpr auto kIncomingFile = "/incoming.tmp";
constexpr uint64_t kMaxBytesPerGet = 16 << 20;

enum class Tag : uint8_t { kEnd, kRow, kAfter };

std::string Prefix(StorageId bucket, Tag tag) {
  std::string prefix;
  PutBigEndian<int64_t>(prefix, bucket.owner);
  PutBigEndian<int32_t>(prefix, bucket.bucket);
  Put<Tag>(prefix, tag);
  return prefix;
}

// Most comparisons are settled by the keys' first bytes, which are kept at hand.
std::vector<std::pair<uint64_t, const KeyEntry*>> SortByKey(
    std::span<const KeyEntry::Ptr> entries) {
  std::string_view common = entries.empty() ? "" : entries.front()->key();
  for (size_t i = 0; i < entries.size() && !common.empty(); ++i) {
    common = {common.begin(), std::ranges::mismatch(common, entries[i]->key()).in1};
  }
  std::vector<std::pair<uint64_t, const KeyEntry*>> sorted;
  sorted.reserve(entries.size());
  for (const KeyEntry::Ptr& entry : entries) {
    if (sorted.size() + 16 < entries.size()) __builtin_prefetch(entries[sorted.size() + 16].get());
    uint64_t head = 0;
    entry->key().copy(reinterpret_cast<char*>(&head), sizeof(head), common.size());
    sorted.emplace_back(std::byteswap(head), entry.get());
  }
  boost::sort::pdqsort_branchless(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
    if (a.first == b.first) [[unlikely]]
      return a.second->key() < b.second->key();
    return a.first < b.first;
  });
  return sorted;
}

Result<KeyStore::State> DecodeState(std::string_view value, std::string_view store) {
  ByteReader in(value);
  TRY(CheckFormatVersion(store, in.Get<uint32_t>(), kFormatVersion));
  return KeyStore::State{in.Get<Offset>(), in.Get<int64_t>()};
}

rocksdb::Options StoreOptions(rocksdb::Env& env, uint64_t cache_bytes) {
  rocksdb::BlockBasedTableOptions table;
  rocksdb::LRUCacheOptions cache(cache_bytes, 2, false, 0.9);
  table.block_cache = cache.MakeSharedCache();
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  // Filters and indexes are cut into pieces and cached, so their memory does not grow with the
  // data.
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  // With few pieces, the way to each stays in the processor's cache.
  table.metadata_block_size = 32 << 10;
  // An index's keys all start with their bucket, and Paimon's with eight more equal bytes.
  table.index_block_restart_interval = 8;

  rocksdb::Options options = BaseRocksOptions(env);
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kNoCompression;
  options.rate_limiter.reset(rocksdb::NewGenericRateLimiter(int64_t{1} << 40));
  options.max_open_files = 256;
  options.level0_file_num_compaction_trigger = 6;
  options.max_bytes_for_level_base = uint64_t{1} << 30;
  options.target_file_size_base = uint64_t{128} << 20;
  return options;
}

// A bucket's state sorts just before its rows, so one iterator sees both at the same moment.
class StoredRows final : public KeyStore::Reader {
 public:
  StoredRows(StorageId bucket, std::string_view store)
      : store_(store), after_(Prefix(bucket, Tag::kAfter)), bound_(after_) {}

  Status Open(rocksdb::DB& db, StorageId bucket) {
    rocksdb::ReadOptions options;
    options.iterate_upper_bound = &bound_;
    options.fill_cache = false;
    row_.reset(db.NewIterator(options));
    row_->Seek(Prefix(bucket, Tag::kEnd));
    if (!row_->Valid()) return FromRocks(row_->status(), store_);
    state_ = TRY(DecodeState(row_->value().ToStringView(), store_));
    Next();
    return {};
  }

  [[nodiscard]] KeyStore::State state() const override { return state_; }
  void Next() override { row_->Next(); }

  [[nodiscard]] Result<std::optional<KeyStore::Row>> Peek() const override {
    TRY(FromRocks(row_->status(), store_));
    if (!row_->Valid()) return std::nullopt;
    ByteReader in(row_->value().ToStringView());
    const auto offset = in.Get<Offset>();
    return KeyStore::Row{row_->key().ToStringView().substr(after_.size()), in.rest(), offset};
  }

 private:
  std::string_view store_;
  std::string after_;
  rocksdb::Slice bound_;
  std::unique_ptr<rocksdb::Iterator> row_;
  KeyStore::State state_;
};

}  // namespace

class KeyStore::Writer : public rocksdb::SstFileWriter {
 public:
  using SstFileWriter::SstFileWriter;

  // The rows that follow are this bucket's.
  rocksdb::Status Start(StorageId bucket, State state) {
    key_ = Prefix(bucket, Tag::kRow);
    prefix_size_ = key_.size();
    value_.clear();
    freshet::Put<uint32_t>(value_, kFormatVersion);
    freshet::Put<Offset>(value_, state.end);
    freshet::Put<int64_t>(value_, state.rows);
    return Put(Prefix(bucket, Tag::kEnd), value_);
  }

  // An empty value is a deletion.
  rocksdb::Status Add(const Row& row) {
    key_.resize(prefix_size_);
    key_.append(row.key);
    if (row.value.empty()) return Delete(key_);
    value_.clear();
    freshet::Put<Offset>(value_, row.offset);
    return Put(key_, value_.append(row.value));
  }

 private:
  size_t prefix_size_ = 0;
  std::string key_;
  std::string value_;
};

KeyStore::KeyStore(std::unique_ptr<rocksdb::DB> db, std::string directory)
    : db_(std::move(db)),
      directory_(std::move(directory)),
      limiter_(db_->GetOptions().rate_limiter) {}

KeyStore::~KeyStore() = default;

Result<std::unique_ptr<KeyStore>> KeyStore::Open(rocksdb::Env& env, const std::string& directory,
                                                 uint64_t cache_bytes) {
  const rocksdb::Options options = StoreOptions(env, cache_bytes);
  std::unique_ptr<rocksdb::DB> db;
  rocksdb::Status opened = rocksdb::DB::Open(options, directory, &db);
  if (opened.IsCorruption()) {
    // A failed sync can leave RocksDB's manifest torn, or naming a file that it has removed. The
    // snapshots and logs hold every row, and are replayed for a bucket that the store does not
    // know.
    spdlog::warn("{}: {}; rebuilding from the snapshots and logs", directory, opened.ToString());
    TRY(FromRocks(rocksdb::DestroyDB(directory, options), directory));
    opened = rocksdb::DB::Open(options, directory, &db);
  }
  TRY(FromRocks(opened, directory));
  env.DeleteFile(directory + kIncomingFile).PermitUncheckedError();
  return std::unique_ptr<KeyStore>(new KeyStore(std::move(db), directory));
}

Result<std::unique_ptr<KeyStore>> KeyStore::OpenToRead(rocksdb::Env& env,
                                                       const std::string& directory) {
  constexpr uint64_t kCacheBytes = 8 << 20;
  rocksdb::Options options = StoreOptions(env, kCacheBytes);
  options.create_if_missing = false;
  std::unique_ptr<rocksdb::DB> db;
  TRY(FromRocks(rocksdb::DB::OpenForReadOnly(options, directory, &db), directory));
  return std::unique_ptr<KeyStore>(new KeyStore(std::move(db), directory));
}

Result<std::optional<KeyStore::State>> KeyStore::StateOf(StorageId bucket) {
  std::string value;
  const rocksdb::Status status = db_->Get({}, Prefix(bucket, Tag::kEnd), &value);
  if (status.IsNotFound()) return std::nullopt;
  TRY(FromRocks(status, directory_));
  return TRY(DecodeState(value, directory_));
}

Result<std::unique_ptr<KeyStore::Reader>> KeyStore::Read(StorageId bucket) {
  auto reader = std::make_unique<StoredRows>(bucket, directory_);
  TRY(reader->Open(*db_, bucket));
  return reader;
}

Result<size_t> KeyStore::Get(StorageId bucket, std::span<const std::string_view> keys,
                             std::vector<KeyEntry::Ptr>& found) {
  const std::string prefix = Prefix(bucket, Tag::kRow);
  std::string joined;
  for (const std::string_view key : keys) joined.append(prefix).append(key);
  std::vector<rocksdb::Slice> slices;
  slices.reserve(keys.size());
  for (const char* next = joined.data(); const std::string_view key : keys) {
    next += slices.emplace_back(next, prefix.size() + key.size()).size();
  }

  rocksdb::ReadOptions options;
  // KeyIndex caches rows, so caching their blocks is waste. Filters and indexes get in soon enough.
  options.fill_cache = gets_++ % 16 == 0;
  if (keys.size() > 1) options.value_size_soft_limit = kMaxBytesPerGet;
  std::vector<rocksdb::PinnableSlice> values(keys.size());
  std::vector<rocksdb::Status> statuses(keys.size());
  db_->MultiGet(options, db_->DefaultColumnFamily(), keys.size(), slices.data(), values.data(),
                statuses.data());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (statuses[i].IsNotFound()) continue;
    if (statuses[i].IsAborted() && keys.size() > 1)
      return i > 0 ? i : Get(bucket, keys.first(1), found);
    TRY(FromRocks(statuses[i], directory_));
    ByteReader in(values[i].ToStringView());
    const auto offset = in.Get<Offset>();
    found.push_back(KeyEntry::Make(keys[i], in.rest(), offset, KeyEntry::State::kClean));
  }
  return keys.size();
}

Status KeyStore::Scan(StorageId bucket, std::string_view prefix, const Visitor& visit) {
  std::string first = Prefix(bucket, Tag::kRow);
  const size_t skipped = first.size();
  first.append(prefix);
  // The first key after all that start with `first`. Without it a seek would wade through
  // deletions.
  std::string after = first.substr(0, first.find_last_not_of('\xff') + 1);
  after.back() = static_cast<char>(after.back() + 1);
  const rocksdb::Slice bound(after);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;

  const std::unique_ptr<rocksdb::Iterator> row(db_->NewIterator(options));
  for (row->Seek(first); row->Valid(); row->Next()) {
    if (!visit(row->key().ToStringView().substr(skipped),
               row->value().ToStringView().substr(sizeof(Offset)))) {
      break;
    }
  }
  return FromRocks(row->status(), directory_);
}

Status KeyStore::Store(std::span<const Delta> deltas) {
  if (deltas.empty()) return {};
  return Ingest([&](Writer& writer) -> Status {
    for (const Delta& delta : deltas) {
      TRY(FromRocks(writer.Start(delta.bucket, delta.state), directory_));
      const auto sorted = SortByKey(delta.entries);
      for (size_t i = 0; i < sorted.size(); ++i) {
        if (i + 16 < sorted.size()) sorted[i + 16].second->Prefetch();
        const KeyEntry& entry = *sorted[i].second;
        TRY(FromRocks(writer.Add({entry.key(), entry.value(), entry.offset()}), directory_));
      }
    }
    return {};
  });
}

Status KeyStore::Load(StorageId bucket, State state,
                      const std::function<Status(const RowSink&)>& fill) {
  return Ingest([&](Writer& writer) -> Status {
    TRY(FromRocks(writer.Start(bucket, state), directory_));
    return fill([&](const Row& row) { return FromRocks(writer.Add(row), directory_); });
  });
}

Status KeyStore::Drop(int64_t owner) {
  return DropRange(Prefix({owner, 0}, Tag::kEnd), Prefix({owner + 1, 0}, Tag::kEnd));
}

Status KeyStore::Drop(StorageId bucket) {
  return DropRange(Prefix(bucket, Tag::kEnd), Prefix(bucket, Tag::kAfter));
}

Status KeyStore::DropRange(const std::string& begin, const std::string& end) {
  const rocksdb::Slice begin_slice(begin);
  const rocksdb::Slice end_slice(end);
  {
    rocksdb::ReadOptions options;
    options.iterate_upper_bound = &end_slice;
    const std::unique_ptr<rocksdb::Iterator> row(db_->NewIterator(options));
    row->Seek(begin);
    if (!row->Valid()) return FromRocks(row->status(), directory_);
  }
  TRY(Ingest(
      [&](Writer& writer) { return FromRocks(writer.DeleteRange(begin, end), directory_); }));
  return FromRocks(rocksdb::experimental::SuggestCompactRange(db_.get(), &begin_slice, &end_slice),
                   directory_);
}

// Rows go in as whole files: the log is their write-ahead log, and KeyIndex is their write buffer.
Status KeyStore::Ingest(const std::function<Status(Writer&)>& fill) {
  // RocksDB stops after it finds the disk full, until it is told to go on.
  db_->Resume().PermitUncheckedError();
  const std::string path = directory_ + kIncomingFile;
  const auto ingest = [&]() -> Status {
    Writer writer({}, db_->GetOptions(), nullptr, /*invalidate_page_cache=*/false);
    TRY(FromRocks(writer.Open(path), directory_));
    TRY(fill(writer));
    TRY(FromRocks(writer.Finish(), directory_));
    rocksdb::IngestExternalFileOptions options;
    options.move_files = true;
    return FromRocks(db_->IngestExternalFile({path}, options), directory_);
  };
  // The name may still be a link to a file that the store has taken.
  db_->GetEnv()->DeleteFile(path).PermitUncheckedError();
  Status status = ingest();
  db_->GetEnv()->DeleteFile(path).PermitUncheckedError();
  return status;
}

Status KeyStore::Link(const std::string& directory) {
  rocksdb::Checkpoint* made = nullptr;
  TRY(FromRocks(rocksdb::Checkpoint::Create(db_.get(), &made), directory_));
  return FromRocks(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(directory),
                   directory_);
}

Status KeyStore::Verify() { return FromRocks(db_->VerifyChecksum(), directory_); }

void KeyStore::LimitCompaction(uint64_t bytes_per_second) {
  limiter_->SetBytesPerSecond(static_cast<int64_t>(bytes_per_second));
}

rocksdb::Env& KeyStore::env() const { return *db_->GetEnv(); }

uint64_t KeyStore::cache_usage() const {
  uint64_t bytes = 0;
  db_->GetIntProperty(rocksdb::DB::Properties::kBlockCacheUsage, &bytes);
  return bytes;
}

}  // namespace freshet
