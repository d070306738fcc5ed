#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "base/mutex.h"
#include "base/result.h"
#include "base/settings.h"
#include "catalog/alteration.h"
#include "catalog/departed_partitions.h"
#include "catalog/entries.h"
#include "catalog/lake_gate.h"
#include "catalog/shared_store.h"

namespace freshet {

enum class IfExists : uint8_t { kFail, kIgnore };
enum class IfMissing : uint8_t { kFail, kIgnore };
enum class IfNotEmpty : uint8_t { kFail, kCascade };

// Databases, tables, partitions and the counters that give out ids.
//
// Thread-safe. A change is durable before it is visible. Reads come from memory and never wait for
// the disk, not even while a change is being stored.
class Catalog {
 public:
  // The version of the format that it stores.
  static constexpr int64_t kVersion = 3;

  // What has buckets: a partition, or a table that has none, in its current generation.
  struct Owner {
    [[nodiscard]] BucketId bucket(int32_t index) const {
      return {table->id, partition, index, generation.id};
    }
    [[nodiscard]] std::vector<BucketId> Buckets() const;

    std::shared_ptr<const TableInfo> table;
    std::optional<PartitionId> partition;
    Generation generation;
  };

  // Loads the catalog, or starts one with the database "fluss". The arguments outlive it. Without
  // `lake_gate` no table can be tiered.
  static Result<std::unique_ptr<Catalog>> Open(SharedStore& store, const Clock& clock,
                                               const Settings& settings,
                                               LakeGate* lake_gate = nullptr);

  Status CreateDatabase(const std::string& name, DatabaseDescriptor descriptor, IfExists if_exists);
  Status DropDatabase(const std::string& name, IfMissing if_missing, IfNotEmpty if_not_empty);
  // An empty comment removes it.
  Status AlterDatabase(const std::string& name, const PropertyChanges& properties,
                       const std::optional<std::string>& comment, IfMissing if_missing);
  Result<DatabaseInfo> GetDatabase(const std::string& name) const;
  std::vector<DatabaseInfo> ListDatabases() const;

  Status CreateTable(const TablePath& path, TableDescriptor descriptor, IfExists if_exists);
  // Makes a hidden table that Publish() can turn into the table `path`, once it has been filled.
  Result<std::shared_ptr<const TableInfo>> CreateDraft(const TablePath& path,
                                                       TableDescriptor descriptor,
                                                       const std::string& hidden_name);
  Status Publish(TableId draft, const TablePath& path);
  Status AlterTable(const TablePath& path, const Alteration& alteration, IfMissing if_missing);
  // By this node.
  [[nodiscard]] bool IsBeingAltered(TableId id) const { return altering_ == id; }
  Status DropTable(const TablePath& path, IfMissing if_missing);
  // Does nothing if it is gone. `may_go` is asked with no other change of the shared store between
  // its answer and the drop.
  Status DropTable(TableId id, const std::function<Status()>& may_go = nullptr);
  Result<std::shared_ptr<const TableInfo>> GetTable(const TablePath& path) const;
  Result<std::shared_ptr<const TableInfo>> GetTable(TableId id) const;
  Result<std::vector<std::string>> ListTables(const std::string& database) const;
  std::vector<std::shared_ptr<const TableInfo>> AllTables() const;
  // The JSON by which Fluss's clients know a table.
  std::string DescribeToClients(const TableInfo& table) const;
  // It changes whenever a table is altered.
  int64_t alterations() const { return alterations_; }

  // Hidden tables are found only by these calls, by their ids, and among AllOwners().
  // Returns the table of that name if there is one already.
  Result<std::shared_ptr<const TableInfo>> CreateHiddenTable(const std::string& name,
                                                             TableDescriptor descriptor);
  // Null if there is none.
  std::shared_ptr<const TableInfo> FindHiddenTable(const std::string& name) const;
  // `unused` is asked of each name, last within SharedStore::Update(), and must not call the
  // catalog.
  Status DropHiddenTables(const std::function<bool(const std::string& name)>& unused);

  Status CreatePartition(const TablePath& path, const PartitionSpec& spec, IfExists if_exists);
  Status CreatePartition(TableId id, const PartitionSpec& spec, IfExists if_exists);
  // A tiered table's partition can be dropped after it has expired, too.
  Status DropPartition(const TablePath& path, const PartitionSpec& spec, IfMissing if_missing);
  Result<PartitionInfo> GetPartition(const TablePath& path, const std::string& name) const;
  Result<PartitionInfo> GetPartition(TableId id, const std::string& name) const;
  Result<PartitionInfo> GetPartition(PartitionId id) const;
  // The partitions that have every value of `partial`, by name.
  Result<std::vector<PartitionInfo>> ListPartitions(const TableInfo& table,
                                                    const PartitionSpec& partial) const;
  // Those that count against max.partition.num.
  Result<size_t> CountPartitions(TableId table) const;
  // Makes a table's upcoming automatic partitions, and removes those that have expired. `release`
  // gives none for one that is still needed, or else the most rows that the lake may have of one of
  // its buckets. A tiered table's partitions are first closed to writes, and then asked about again
  // once `drain` has waited for the writes that had begun.
  Status RollPartitions(const TableInfo& table,
                        const std::function<std::optional<int64_t>(PartitionId)>& release,
                        const std::function<Status()>& drain);
  // Fails with kBusy while the partition is closed in that way. It is cheap.
  Status CheckOpen(PartitionId id) const;
  // Fails if the partition is gone, or has been closed for `grace`. Its expiry has seen a client's
  // write that was committed within kDrainTime, and a transaction that had its turn while it was
  // open.
  Status CheckKept(PartitionId id, Millis grace) const;
  // How long `drain` waits at least.
  static constexpr Millis kDrainTime{250};

  DepartedPartitions DepartedOf(TableId table) const;
  // The id of the newest drop whose rows tiering has yet to remove from the table's lake table.
  std::optional<PartitionId> LastDrop(TableId table) const;
  // For when it has removed those of every drop up to `last`.
  Status ForgetDrops(TableId table, PartitionId last);
  // Takes partitions' values, and where their offsets end in the lake. It skips the known ones.
  Status AddExpiredPartitions(TableId table,
                              const std::map<std::vector<std::string>, Offset>& ends);

  // These three are for migrations. The stored version stays behind kVersion until MarkUpgraded().
  int64_t stored_version() const { return version_; }
  // Stores what `rewrite` makes of the table, unchecked, unless the table is gone. `rewrite` may be
  // called again, and may call nothing of the catalog but stored_version().
  Status RewriteTable(TableId id, const std::function<void(TableInfo&)>& rewrite);
  Status MarkUpgraded();

  std::vector<Owner> AllOwners() const;
  // Fails with kMalformed if the partition, or the lack of one, does not fit the table.
  Result<Owner> GetOwner(TableId table, std::optional<PartitionId> partition) const;
  // By the owner of a StorageId. None once that has been dropped or replaced.
  std::optional<Owner> FindOwner(int64_t id) const;
  // The bucket that a client means, as clients know nothing of generations. It is cheap.
  BucketId InCurrentGeneration(BucketId bucket) const;
  // Gives a partition, or a table that has none, a new and empty generation by one commit. The
  // buckets of the generation before are then gone, as after a drop.
  Status SwapGeneration(TableId table, std::optional<PartitionId> partition, int32_t bucket_count,
                        LakeFormat hash);

  // Whether this catalog ever gave `id` to a table, partition or generation, since dropped or not.
  bool WasIssued(int64_t id) const;
  // Leaves that many ids of tables, and of writers, unused.
  Status SkipIds(int64_t count);
  // An id that no writer has had. Touches the disk once in many calls.
  Result<int64_t> NewWriterId();
  // Returns the first of `count` consecutive auto-increment values, which start at 1.
  Result<int64_t> ReserveAutoIncrement(TableId table, int64_t count);
  // What that would return now.
  Result<int64_t> NextAutoIncrement(TableId table) const;

 private:
  using Changes = SharedStore::Changes;

  struct Database {
    DatabaseInfo info;
    std::map<std::string, TableId> tables;
  };
  struct Table {
    std::shared_ptr<const TableInfo> info;
    std::map<std::string, PartitionId> partitions;
    int64_t next_auto_increment = 1;
    DepartedPartitions departed;
    // Since when this node has known each partition that was made after its time, for late rows.
    std::map<PartitionId, Timestamp> late;
  };

  Catalog(SharedStore& store, const Clock& clock, const Settings& settings, LakeGate* lake_gate)
      : store_(store), clock_(clock), settings_(settings), lake_gate_(lake_gate) {}
  // Calls `plan` with `mutex_` shared.
  Status Update(const std::function<Status(Changes&)>& plan,
                SharedStore::Reach reach = SharedStore::Reach::kAllNodes);
  Status Absorb(std::span<const MetaStore::Change> changes);
  // A new table with its defaults filled in, and no id yet.
  Result<TableInfo> Define(const TablePath& path, TableDescriptor descriptor) const;
  // Stores a table under its name. It gets an id, unless it is a draft that has one.
  Status Register(TableInfo table);
  Status PassLakeGate(TableInfo& table);
  Status ExpirePartitions(const TableInfo& table,
                          const std::function<std::optional<int64_t>(PartitionId)>& release,
                          const std::function<Status()>& drain);
  // Opens a closed partition again, or removes it if `tiered_rows` says that it may go.
  Status ExpirePartition(const TableInfo& table, const PartitionInfo& partition,
                         std::optional<int64_t> tiered_rows);
  // Call it before a table's partitions change.
  Status ListExpiredPartitions(TableId id);
  Status CheckReplicas(const TableOptions& options) const;

  Result<const Database*> FindDatabase(const std::string& name) const REQUIRES_SHARED(mutex_);
  Result<const Table*> FindTable(const TablePath& path) const REQUIRES_SHARED(mutex_);
  Result<const Table*> FindTable(TableId id) const REQUIRES_SHARED(mutex_);
  Status CheckNameIsFree(const TablePath& path) const REQUIRES_SHARED(mutex_);
  Result<const Table*> FindPartitioned(TableId id) const REQUIRES_SHARED(mutex_);
  Result<const PartitionInfo*> FindPartition(PartitionId id) const REQUIRES_SHARED(mutex_);
  size_t CountPartitions(const Table& table) const REQUIRES_SHARED(mutex_);
  Status CheckNewPartition(const Table& table, const PartitionInfo& partition) const
      REQUIRES_SHARED(mutex_);
  Result<Owner> OwnerOf(TableId table, std::optional<PartitionId> partition) const
      REQUIRES_SHARED(mutex_);
  static void ListRemovals(const Table& table, Changes& changes);
  static void ListRemovals(const Table& table, const PartitionInfo& partition, Changes& changes);
  Status AbsorbTables(std::span<const MetaStore::Change> changes) REQUIRES(mutex_);
  Database& DatabaseOf(const TableInfo& table) REQUIRES(mutex_);
  void Add(TableInfo table) REQUIRES(mutex_);
  void Add(PartitionInfo partition) REQUIRES(mutex_);
  void Remove(TableId id) REQUIRES(mutex_);
  void Remove(PartitionId id) REQUIRES(mutex_);

  SharedStore& store_;
  const Clock& clock_;
  const Settings& settings_;
  LakeGate* const lake_gate_;

  // Held to make or alter a table, which may wait for a lake.
  Mutex defining_;
  std::atomic<TableId> altering_;  // Or 0, which no table has.
  mutable SharedMutex mutex_;
  std::map<std::string, Database> databases_ GUARDED_BY(mutex_);
  Database hidden_ GUARDED_BY(mutex_);
  std::map<TableId, Table> tables_ GUARDED_BY(mutex_);
  std::map<PartitionId, PartitionInfo> partitions_ GUARDED_BY(mutex_);
  // The table and the partition's name of each generation that has been swapped in.
  std::map<GenerationId, std::pair<TableId, std::string>> swapped_ GUARDED_BY(mutex_);
  std::atomic<bool> any_swapped_ = false;
  // Since when this node has known each partition to be closed.
  std::map<PartitionId, Timestamp> closed_ GUARDED_BY(mutex_);
  std::atomic<bool> any_closed_ = false;
  int64_t next_id_ GUARDED_BY(mutex_) = 1;
  int64_t unreserved_writer_ GUARDED_BY(mutex_) = 0;
  std::atomic<int64_t> alterations_ = 0;
  std::atomic<int64_t> version_ = 0;

  // The ids that this node has reserved.
  Mutex writers_mutex_;
  int64_t next_writer_ GUARDED_BY(writers_mutex_) = 0;
  int64_t writers_end_ GUARDED_BY(writers_mutex_) = 0;

  SharedStore::Following following_;
};

}  // namespace freshet
