#pragma once

#include <atomic>
#include <functional>
#include <set>

#include "catalog/entries.h"
#include "lake/data_file.h"
#include "lake/lake_config.h"
#include "lake/progress.h"
#include "lake/store/store.h"

namespace freshet {

// How a format's Parquet files hold types.
enum class Dialect : uint8_t { kPaimon, kIceberg, kDelta, kHudi };

// The columns of a lake table's files. Ids below 0 are not written.
struct FileLayout {
  Dialect dialect = Dialect::kDelta;
  std::vector<Field> columns;
  std::vector<std::string> key;  // If the files are sorted by one.
  std::vector<Field> partition;  // Columns that another engine may leave out of its files.
};

// How a keyed table's superseded rows leave a lake table.
enum class Removal : uint8_t { kSortedRuns, kPositionDeletes, kRewrite };

// A lake table's newest state.
struct Head {
  int64_t version = 0;    // Each commit raises it.
  int64_t snapshot = -1;  // What the format's readers call it.
  // None if other engines have committed since, and every commit that had it has expired.
  std::optional<Progress> progress = Progress();
  Files files;
  // The first of the columns that it has after the table's own, if the table has been altered since
  // it was opened. Then it can be read, but a rewritten file would lose that column.
  std::string later_column;
};

// Gives the files of one job their names. Thread-safe.
class FileNames {
 public:
  explicit FileNames(std::string job) : job_(std::move(job)) {}
  std::string Next() { return fmt::format("{}{}-{}", kOwnMark, job_, count_++); }

 private:
  std::string job_;
  std::atomic<int64_t> count_ = 0;
};

// What one commit changes.
struct Edit {
  Progress progress;
  Files added;
  Files removed;           // Of the head.
  bool same_rows = false;  // Whether readers see no change.
};

// How often a commit is tried, while others' come first.
constexpr int kCommitAttempts = 10;

// One table in one format. The round's logic is not here, but in those who use it. Not thread-safe.
// Its calls may throw at metadata that they cannot read, so they belong inside Guarded().
class LakeTable {
 public:
  struct Context {
    LakeConfig config;
    std::shared_ptr<const TableInfo> table;
    std::stop_token stop;
  };

  // Reads nothing yet. Fails if the format cannot hold the table, and names the column.
  static Result<std::unique_ptr<LakeTable>> Open(Context context);
  virtual ~LakeTable() = default;

  // The format's own part of Open().
  virtual Status Prepare() = 0;
  // Creates the lake table, or gives it the columns that it lacks. Returns whether it was there.
  // One that has another layout is kLakeTableExists, and a race with another commit is kConflict.
  virtual Result<bool> Establish() = 0;
  // Fails with kConflict unless the columns of one of the two tables start with the other's.
  virtual Result<Head> Load() = 0;
  // Like Load(), but it may lack what other engines have committed since the last, so no commit may
  // be based on it.
  virtual Result<Head> Recall() { return Load(); }
  // On the head that was last loaded. Returns false if that is no longer the newest. After a
  // failure it may have happened or not. Snapshots that were replaced before `expiry` may go with
  // it.
  virtual Result<bool> Commit(const Edit& edit, FileNames& names, Timestamp expiry) = 0;
  // Removes the snapshots that were replaced before `expiry`, but not necessarily their files.
  virtual Status Expire(Timestamp expiry) = 0;
  // The base names of the files that some snapshot needs. Call it after Load().
  virtual Result<std::set<std::string>> Referenced() = 0;
  // Whether a file below the location is of a kind that is garbage unless it is referenced.
  [[nodiscard]] virtual bool Collectable(std::string_view name) const = 0;

  // Whether the head that was last loaded can be read, but needs Establish() before a commit.
  [[nodiscard]] virtual bool outdated() const { return lacks_columns_; }
  [[nodiscard]] virtual Removal removal() const = 0;
  // Whether a keyed table's commits also have every change, as files of their own.
  [[nodiscard]] virtual bool keeps_changelog() const { return false; }

  // The rest may be called once a head has been loaded, and then by any thread while none loads.
  [[nodiscard]] virtual std::string PathFor(const DataFile& file,
                                            const std::string& name) const = 0;
  [[nodiscard]] const FileLayout& layout() const { return layout_; }
  [[nodiscard]] const std::shared_ptr<FileStore>& store() const { return store_; }
  [[nodiscard]] const std::string& location() const { return location_; }
  [[nodiscard]] const TableInfo& table() const { return *context_.table; }
  // Where Freshet's own records are, which readers pass over.
  [[nodiscard]] virtual std::string OwnFolder() const { return location_ + "/_freshet"; }

 protected:
  explicit LakeTable(Context context) : context_(std::move(context)) {}

  // Sets the location, and the store that has it.
  Status Locate(std::string location);
  [[nodiscard]] std::unexpected<Error> Missing() const;
  // `what` is how the lake table differs.
  [[nodiscard]] std::unexpected<Error> Differs(std::string_view what) const;
  // Compares the lake's columns with the table's, each as a name and a text for its type. Returns
  // how many of the table's own the lake has; it may lack the last.
  using Described = std::vector<std::pair<std::string, std::string>>;
  [[nodiscard]] Result<size_t> CompareColumns(const Described& lake, const Described& own) const;
  // The check of Load(). Returns the head's `later_column`.
  [[nodiscard]] Result<std::string> CheckColumns(Described lake, Described own);
  // The custom properties that start with the format's name, without that.
  [[nodiscard]] Properties FormatProperties() const;

  const Context context_;
  FileLayout layout_;
  std::string location_;
  std::shared_ptr<FileStore> store_;

 private:
  bool lacks_columns_ = false;
};

// The table's own columns, whose members may all be null, and then the three that the lake adds.
std::vector<Field> LakeColumns(const TableInfo& table);
constexpr size_t kAddedColumns = 3;
std::vector<Field> PartitionColumns(const TableInfo& table);
// "a=1/b=2/", or nothing.
std::string PartitionFolders(const TableInfo& table, const PartitionValues& values);
// Fails, with the column's name, for each type at any depth for which `refuse` gives a reason.
Status CheckTypes(const LakeTable::Context& context,
                  const std::function<std::string(const Field&)>& refuse);
// Fails if two columns' names differ only in their letter case.
Status CheckDistinct(const LakeTable::Context& context);
// Moves `expiry` back to as long ago as a property of the lake table asks, such as "7 d". If that
// cannot be understood, nothing expires.
Timestamp RetainFor(std::string_view duration, Timestamp expiry);
// The reason for most formats.
std::string RefuseNanos(const Field& field);
inline int64_t NowMillis() { return SystemClock().Now().time_since_epoch().count(); }

// The formats, which Open() chooses among.
std::unique_ptr<LakeTable> MakePaimonTable(LakeTable::Context context);
std::unique_ptr<LakeTable> MakeIcebergTable(LakeTable::Context context);
std::unique_ptr<LakeTable> MakeDeltaTable(LakeTable::Context context);
std::unique_ptr<LakeTable> MakeHudiTable(LakeTable::Context context);

}  // namespace freshet
