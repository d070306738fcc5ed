#include "upgrade/misplaced_keys.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/background.h"
#include "job/backend.h"
#include "table/key_locator.h"

namespace freshet::upgrade {
namespace {

constexpr size_t kMovedBatchBytes = 256 << 10;
// About what one misplaced key takes in memory, besides the copies of its bytes.
constexpr int64_t kBytesForKey = 320;

// One of the places where a key may have a row.
struct Copy {
  int32_t bucket = 0;
  std::string key;
  // When its row was last written or deleted. None is older than all that its log still has.
  std::optional<Timestamp> changed;
  // Whether that was a user's delete, and not one by which an earlier attempt has moved the row.
  bool deleted = false;
};

// The keys that have been written to other places than their own. To bound its memory it may take
// only those that sort first, and it then has all of their places.
class MisplacedKeys {
 public:
  // It takes the keys from `first` on.
  MisplacedKeys(const Backend& backend, std::string first)
      : first_(std::move(first)),
        most_bytes_(static_cast<int64_t>(backend.storage.budget.queries())),
        charge_(backend.row_keeper.Borrow(0)) {}

  void Add(const KeyLocator::Home& home, int32_t bucket, std::string_view key) {
    if (home == KeyLocator::Home{bucket, key} || home.key < first_ || (next && home.key >= *next))
      return;
    const auto [entry, added] = copies.try_emplace(std::string(home.key));
    if (added) {
      entry->second.emplace_back(home.bucket, entry->first);
      charge_->Set(charge_->bytes() + Footprint(home.key));
    }
    if (!Find(home.key, bucket, key))
      entry->second.insert(entry->second.begin(), {bucket, std::string(key)});
    while (charge_->bytes() > most_bytes_) {
      next = std::move(copies.extract(std::prev(copies.end())).key());
      charge_->Set(charge_->bytes() - Footprint(*next));
    }
  }

  Copy* Find(std::string_view home_key, int32_t bucket, std::string_view key) {
    const auto entry = copies.find(home_key);
    if (entry == copies.end()) return nullptr;
    const auto found = std::ranges::find_if(
        entry->second, [&](const Copy& copy) { return copy.bucket == bucket && copy.key == key; });
    return found == entry->second.end() ? nullptr : &*found;
  }

  // By the bytes that a key should be stored under. The last copy is the key's own place.
  std::map<std::string, std::vector<Copy>, std::less<>> copies;
  // The first key that it had no room for.
  std::optional<std::string> next;

 private:
  static int64_t Footprint(std::string_view key) { return kBytesForKey + 3 * std::ssize(key); }

  std::string first_;
  int64_t most_bytes_;
  std::unique_ptr<MemoryCharge> charge_;
};

// Folds the rows of one key, oldest first, into the one that the table's rules leave.
class RowFolder {
 public:
  // `table` outlives it.
  RowFolder(const Table& table, RowMerger merger)
      : table_(table),
        merger_(std::move(merger)),
        held_(table.format.columns().size()),
        next_(held_.size()) {}

  // `row` is in the table's newest schema, or empty if there is none yet.
  Status Fold(std::string& row, std::string_view value) {
    const TableFormat& format = table_.format;
    TRY(table_.Decode(SchemaOfValue(value), RowOfValue(value), next_));
    if (!row.empty()) {
      TRY(table_.Decode(format.schema_id, row, held_));
      if (IsLate()) return {};
      const Result<bool> replaces = merger_.Merge(held_, next_);
      if (replaces == false) return {};
      // Rows that cannot be combined, as in an overflow, leave the newer one.
      if (!replaces) TRY(table_.Decode(SchemaOfValue(value), RowOfValue(value), next_));
    }
    std::string folded;
    EncodeRow(format.kv_format, format.columns(), next_, folded);
    row = std::move(folded);
    return {};
  }

 private:
  [[nodiscard]] bool IsLate() const {
    const std::optional<size_t> column = merger_.sequence_column();
    return column && IsEarlierSequence(next_[*column], held_[*column]);
  }

  const Table& table_;
  RowMerger merger_;
  std::vector<Value> held_;
  std::vector<Value> next_;
};

// Moves the misplaced keys of one partition, or of a table that has none.
class KeyMover {
 public:
  // The references outlive it.
  KeyMover(const Backend& backend, const Table& table, KeyLocator& locator, RowFolder& folder,
           const std::vector<Marker>& claim, const std::stop_token& stop)
      : backend_(backend),
        table_(table),
        locator_(locator),
        folder_(folder),
        claim_(claim),
        stop_(stop) {}

  // Returns how many keys it has moved.
  Result<size_t> Run(const Catalog::Owner& owner) {
    target_ = {.table = table_.info->id, .merge = MergeMode::kVerbatim};
    if (owner.partition)
      target_.partition = TRY(backend_.catalog.GetPartition(*owner.partition)).name;
    for (int32_t index = 0; index < owner.generation.bucket_count; ++index)
      buckets_.push_back(TRY(backend_.tables.FindBucket(owner.bucket(index))));
    for (std::optional<std::string> first = ""; first;) {
      MisplacedKeys misplaced(backend_, *first);
      for (const auto& bucket : buckets_) TRY(Collect(bucket->id(), misplaced));
      if (misplaced.copies.empty()) break;
      for (const auto& bucket : buckets_) TRY(FindTimes(bucket->id(), misplaced));
      TRY(Move(misplaced));
      first = misplaced.next;
    }
    return moved_;
  }

 private:
  Status VisitChanges(const BucketId& id,
                      const std::function<Status(const LoggedBatch&, const KeyChange&)>& visit) {
    const auto bucket = TRY(backend_.tables.FindBucket(id));
    const auto pin = bucket->Pin();
    const auto read = [&](LoggedBatch& batch) -> Result<bool> {
      TRY(CheckNotStopped(stop_, "upgrade"));
      TRY(ReadChangelog(table_, batch.header(), TRY(batch.ReadChecked()), batch.annotation(),
                        [&](const KeyChange& change) { return visit(batch, change); }));
      return true;
    };
    TRY(bucket->Visit(TRY(bucket->Bounds()), Annotations::kRead, read));
    return {};
  }

  // Takes the bucket's misplaced rows, and the misplaced deletes that missed a row elsewhere.
  Status Collect(const BucketId& id, MisplacedKeys& misplaced) {
    const auto add = [&](std::string_view key) {
      return locator_.Locate(key).transform(
          [&](const KeyLocator::Home& home) { misplaced.Add(home, id.index, key); });
    };
    TRY(backend_.tables.VisitKeys(id, [&](std::string_view key) {
      return CheckNotStopped(stop_, "upgrade").and_then([&] { return add(key); });
    }));
    return VisitChanges(id, [&](const LoggedBatch& /*batch*/, const KeyChange& change) {
      return change.change == ChangeType::kDelete ? add(change.key) : Status();
    });
  }

  Status FindTimes(const BucketId& id, MisplacedKeys& misplaced) {
    return VisitChanges(id, [&](const LoggedBatch& batch, const KeyChange& change) -> Status {
      const KeyLocator::Home home = TRY(locator_.Locate(change.key));
      if (Copy* copy = misplaced.Find(home.key, id.index, change.key)) {
        // Only clients could delete a misplaced row, and they write no transactions.
        const bool by_user =
            batch.annotation().transaction == 0 || home == KeyLocator::Home{id.index, change.key};
        copy->changed = batch.header().timestamp;
        copy->deleted = change.change == ChangeType::kDelete && by_user;
      }
      return {};
    });
  }

  Status Move(const MisplacedKeys& misplaced) {
    constexpr size_t kKeysAtOnce = 64;
    for (const auto& some :
         misplaced.copies | std::views::values | std::views::chunk(kKeysAtOnce)) {
      TRY(CheckNotStopped(stop_, "upgrade"));
      std::map<const Copy*, std::string> values = TRY(ReadRows(some));
      for (const std::vector<Copy>& copies : some) TRY(Resolve(copies, values));
      if (staged_bytes_ >= kMovedBatchBytes) TRY(Commit());
    }
    return Commit();
  }

  // The value of each copy, which is empty if it has no row.
  Result<std::map<const Copy*, std::string>> ReadRows(const auto& keys) {
    std::map<int32_t, std::vector<const Copy*>> by_bucket;
    for (const Copy& copy : keys | std::views::join) by_bucket[copy.bucket].push_back(&copy);
    std::map<const Copy*, std::string> values;
    for (const auto& [bucket, copies] : by_bucket) {
      const std::vector<std::string_view> wanted(std::from_range,
                                                 copies | std::views::transform(&Copy::key));
      auto copy = copies.begin();
      TRY(buckets_[bucket]->Lookup(wanted, [&](std::string_view value) {
        values[*copy++] = value;
        return Status();
      }));
    }
    backend_.row_keeper.Trim();
    return values;
  }

  Status Resolve(const std::vector<Copy>& copies,
                 const std::map<const Copy*, std::string>& values) {
    const Copy& home = copies.back();
    std::vector<const Copy*> by_time;
    by_time.reserve(copies.size());
    for (const Copy& copy : copies) by_time.push_back(&copy);
    std::ranges::stable_sort(by_time, {}, &Copy::changed);
    const size_t staged_before = staged_bytes_;
    std::string row;
    for (const Copy* copy : by_time) {
      if (copy->deleted) row.clear();
      if (values.at(copy).empty()) continue;
      TRY(folder_.Fold(row, values.at(copy)));
      if (copy != &home) Stage(*copy, {});
    }
    const std::string_view held = values.at(&home);
    if (staged_bytes_ == staged_before && row.empty() == held.empty()) return {};
    Stage(home, row);
    ++moved_;
    return {};
  }

  // An empty row deletes the copy's.
  void Stage(const Copy& copy, std::string_view row) {
    staged_.try_emplace(copy.bucket, table_.format.schema_id).first->second.Add({copy.key, row});
    staged_bytes_ += copy.key.size() + row.size();
  }

  Status Commit() {
    if (staged_.empty()) return {};
    const auto transaction = TRY(backend_.transactions.Begin());
    transaction->expected = claim_;
    for (auto& [bucket, batch] : std::exchange(staged_, {})) {
      target_.bucket = bucket;
      TRY(transaction->Add({target_, std::move(batch).Finish({})}));
    }
    staged_bytes_ = 0;
    return backend_.transactions.Commit(*transaction);
  }

  const Backend& backend_;
  const Table& table_;
  KeyLocator& locator_;
  RowFolder& folder_;
  const std::vector<Marker>& claim_;
  const std::stop_token& stop_;
  Target target_;
  std::vector<std::shared_ptr<BucketReader>> buckets_;
  std::map<int32_t, KvBatchBuilder> staged_;
  size_t staged_bytes_ = 0;
  size_t moved_ = 0;
};

// Merges as a write of every column would, which leaves an auto-increment value as it is.
Result<RowMerger> MergerOfWholeRows(const TableInfo& table) {
  const Schema& schema = table.descriptor.schema;
  std::vector<int32_t> columns;
  for (const auto& [position, column] : std::views::enumerate(schema.columns)) {
    if (column.name != schema.auto_increment_column)
      columns.push_back(static_cast<int32_t>(position));
  }
  return RowMerger::Make(table, {columns});
}

}  // namespace

bool MayHaveMisplacedKeys(const TableInfo& table) {
  const Schema& schema = table.descriptor.schema;
  const bool own_hash =
      table.options.lake == LakeFormat::kNone || table.options.lake == LakeFormat::kLance;
  const auto is_binary = [&](const std::string& name) {
    return schema.columns[*schema.Find(name)].type.kind == TypeKind::kBinary;
  };
  return table.keyed() && ((own_hash && *table.descriptor.bucket_count > 1) ||
                           std::ranges::any_of(schema.primary_key, is_binary));
}

Status MoveMisplacedKeys(const Backend& backend, TableId id, const std::stop_token& stop) {
  const std::string job = fmt::format("upgrade/{}", id);
  const std::vector<Marker> claim = TRY(backend.transactions.Claim(job));
  // What was committed before the upgrade is in the buckets after this.
  TRY(backend.transactions.Drain(*TRY(backend.catalog.GetTable(id))));
  const Table table(TRY(backend.catalog.GetTable(id)));
  KeyLocator locator = TRY(KeyLocator::ForKeys(table.info));
  RowFolder folder(table, TRY(MergerOfWholeRows(*table.info)));
  size_t moved = 0;
  for (const Catalog::Owner& owner : backend.catalog.AllOwners()) {
    if (owner.table->id == id)
      moved += TRY(KeyMover(backend, table, locator, folder, claim, stop).Run(owner));
  }
  if (moved > 0)
    spdlog::warn("table {} had rows for {} keys in other buckets than theirs; each key now has one",
                 table.info->path, moved);
  TRY(backend.transactions.Unclaim(job, claim));
  return backend.catalog.RewriteTable(
      id, [](TableInfo& stored) { stored.descriptor.properties.erase(kMovingKeysProperty); });
}

}  // namespace freshet::upgrade
