#include <ranges>

#include "base/random.h"
#include "http/http.h"
#include "lake/delta/actions.h"
#include "lake/delta/checkpoint.h"
#include "lake/hive/metastore.h"
#include "lake/numbered_log.h"

namespace freshet {
namespace {

constexpr int kVersionDigits = 20;
constexpr int64_t kCheckpointInterval = 20;

class DeltaTable final : public LakeTable {
 public:
  explicit DeltaTable(Context context) : LakeTable(std::move(context)) {}

  Status Prepare() override {
    TRY(CheckTypes(context_, delta::Refuse));
    TRY(CheckDistinct(context_));
    TRY(Locate(fmt::format("{}/{}/{}", context_.config.warehouse, table().path.database,
                           table().path.table)));
    log_.emplace(*store_, NumberedLog::Naming{LogPath(""), "", ".json", kVersionDigits, 0});
    own_ = delta::NewMetadata(table(), FormatProperties());
    layout_ = {Dialect::kDelta, LakeColumns(table()), {}, PartitionColumns(table())};
    return {};
  }

  Result<bool> Establish() override {
    TRY(CatchUp());
    const bool existed = log_->last().has_value();
    Json metadata = own_;
    if (existed) {
      if (state_.metadata.at("partitionColumns") != own_.at("partitionColumns"))
        return Differs("other partitions");
      TRY(CompareColumns(delta::DescribeColumns(state_.metadata), delta::DescribeColumns(own_)));
      TRY(delta::CheckProtocol(state_.protocol, location_));
      metadata = state_.metadata;
      metadata["schemaString"] = own_.at("schemaString");
    }
    std::vector<Json> actions;
    const char* operation = "UPGRADE PROTOCOL";
    if (!existed || delta::DescribeColumns(state_.metadata) != delta::DescribeColumns(own_)) {
      actions.push_back({{"metaData", metadata}});
      operation = existed ? "ADD COLUMNS" : "CREATE TABLE";
    }
    if (const Json protocol = delta::NextProtocol(state_.protocol, table()); !protocol.is_null())
      actions.push_back({{"protocol", protocol}});
    if (!actions.empty() && !TRY(Append(operation, actions)))
      return Fail(Errc::kConflict, "another writer has just changed the Delta table at {}",
                  location_);
    TRY(HiveTable::Register(context_, {location_, {{"spark.sql.sources.provider", "delta"}}}));
    return existed;
  }

  Result<Head> Load() override {
    TRY(CatchUp());
    if (!log_->last()) return Missing();
    TRY(delta::CheckProtocol(state_.protocol, location_));
    const std::string later =
        TRY(CheckColumns(delta::DescribeColumns(state_.metadata), delta::DescribeColumns(own_)));
    std::optional<Progress> progress;
    if (HasWholeProgress()) progress = TRY(delta::ProgressOf(state_.identifiers));
    return Head{version(),
                version(),
                std::move(progress),
                {std::from_range, state_.files | std::views::values},
                later};
  }

  Result<bool> Commit(const Edit& edit, FileNames& /*names*/, Timestamp expiry) override {
    std::vector<Json> actions;
    delta::Identifiers identifiers = delta::IdentifiersOf(edit.progress, version() + 1);
    // Those of partitions that have gone cannot be removed, only marked.
    for (const std::string& name : state_.identifiers | std::views::keys) {
      if (name.starts_with(delta::kIdentifierPrefix)) identifiers.emplace(name, -1);
    }
    const auto differs = [&](const auto& identifier) {
      const auto had = state_.identifiers.find(identifier.first);
      return had == state_.identifiers.end() || had->second != identifier.second;
    };
    const bool renew_all =
        IdentifiersExpire() || std::ranges::any_of(identifiers, [&](const auto& identifier) {
          return identifier.first.ends_with("/schema") && differs(identifier);
        });
    const int64_t now = NowMillis();
    for (const auto& identifier : identifiers) {
      const auto& [name, number] = identifier;
      if (differs(identifier) || (renew_all && number >= 0))
        actions.push_back({{"txn", {{"appId", name}, {"version", number}, {"lastUpdated", now}}}});
    }
    for (const FilePtr& file : edit.removed) {
      const Json add = Unpack(file->entry);
      actions.push_back({{"remove",
                          {{"path", add.at("path")},
                           {"deletionTimestamp", NowMillis()},
                           {"dataChange", !edit.same_rows},
                           {"extendedFileMetadata", true},
                           {"partitionValues", add.at("partitionValues")},
                           {"size", add.at("size")}}}});
    }
    for (const FilePtr& file : edit.added)
      actions.emplace_back(Json{
          {"add", delta::AddOf(*file, table(), location_)}})["add"]["dataChange"] = !edit.same_rows;
    const char* operation = edit.removed.empty() ? "WRITE" : "MERGE";
    if (!TRY(Append(edit.same_rows ? "OPTIMIZE" : operation, actions))) return false;
    // It only spares readers work, and the next one will do.
    if (version() % kCheckpointInterval == 0)
      std::ignore = Checkpoint(delta::Retain(state_.metadata, expiry));
    return true;
  }

  Status Expire(Timestamp expiry) override {
    expiry = delta::Retain(state_.metadata, expiry);
    const auto commits = TRY(log_->List());
    const auto replaced =
        std::ranges::find_if(commits, [&](const auto& commit) { return commit.second >= expiry; });
    if (replaced == commits.end() && commits.size() > 2 &&
        !TRY(ListCheckpoints()).contains(version()))
      TRY(Checkpoint(expiry));
    // The log must start at a checkpoint.
    const auto checkpoints = TRY(ListCheckpoints());
    const auto after =
        checkpoints.lower_bound(replaced == commits.end() ? INT64_MAX : replaced->first);
    if (after == checkpoints.begin()) return {};
    const int64_t start = std::prev(after)->first;
    TRY(log_->Trim(expiry, start));
    for (const FileStore::Entry& file :
         TRY(store_->List(LogPath(""), FileStore::Depth::kFolder, ""))) {
      const bool numbered = file.name.size() > kVersionDigits && file.name.starts_with('0');
      if (numbered && !log_->NumberOf(file.name) && std::stoll(file.name) < start)
        TRY(store_->Remove(LogPath("/" + file.name)));
    }
    return {};
  }

  Result<std::set<std::string>> Referenced() override {
    std::set<std::string> names;
    for (const FilePtr& file : state_.files | std::views::values)
      names.insert(BaseName(file->path));
    // What the versions in the log have removed is what those before them need.
    for (const int64_t number : TRY(log_->List()) | std::views::keys | std::views::drop(2)) {
      for (const Json& action : ParseLines(TRY(store_->Find(log_->PathOf(number))).value_or(""))) {
        if (action.contains("remove"))
          names.insert(BaseName(PercentDecode(action.at("remove").at("path").get<std::string>())));
      }
    }
    return names;
  }

  [[nodiscard]] bool Collectable(std::string_view name) const override {
    return name.ends_with(".parquet") && !name.starts_with("_delta_log/") &&
           !name.starts_with("_change_data/");
  }
  [[nodiscard]] bool outdated() const override {
    return LakeTable::outdated() || !delta::NextProtocol(state_.protocol, table()).is_null();
  }
  [[nodiscard]] Removal removal() const override { return Removal::kRewrite; }
  [[nodiscard]] std::string PathFor(const DataFile& file, const std::string& name) const override {
    return fmt::format("{}/{}part-{}.parquet", location_, PartitionFolders(table(), file.partition),
                       name);
  }

 private:
  // What the log comes to.
  struct State {
    Json protocol;
    Json metadata;
    delta::Identifiers identifiers;
    std::map<std::string, Json> updated;  // Each identifier's lastUpdated, which may be null.
    std::map<std::string, FilePtr> files;
    std::map<std::string, int64_t> tombstones;  // When each was removed.
  };

  [[nodiscard]] std::string LogPath(std::string_view name) const {
    return fmt::format("{}/_delta_log{}", location_, name);
  }
  [[nodiscard]] int64_t version() const { return log_->last()->number; }

  // Whether other engines leave old identifiers out of their checkpoints.
  [[nodiscard]] bool IdentifiersExpire() const {
    return !delta::PropertyOf(state_.metadata, "delta.setTransactionRetentionDuration").is_null();
  }

  // Where identifiers expire, a part of the progress could be missing, unless the last commit wrote
  // all of it. A commit writes the schema's identifier only if it writes all.
  [[nodiscard]] bool HasWholeProgress() const {
    if (!IdentifiersExpire()) return true;
    for (const auto& [name, number] : state_.identifiers) {
      if (!name.starts_with(delta::kIdentifierPrefix) || !name.ends_with("/commit") || number < 0)
        continue;
      const auto schema = state_.updated.find(name.substr(0, name.rfind('/')) + "/schema");
      return schema != state_.updated.end() && !schema->second.is_null() &&
             schema->second == state_.updated.at(name);
    }
    return state_.files.empty();
  }

  static std::vector<Json> ParseLines(std::string_view text) {
    std::vector<Json> actions;
    for (const auto line : std::views::split(text, '\n')) {
      if (!line.empty()) actions.push_back(Json::parse(std::string_view(line)));
    }
    return actions;
  }

  void Apply(const Json& action) {
    if (action.contains("protocol")) state_.protocol = action.at("protocol");
    if (action.contains("metaData")) state_.metadata = action.at("metaData");
    if (const Json& identifier = Member(action, "txn"); !identifier.is_null()) {
      const std::string name = identifier.at("appId");
      state_.identifiers[name] = identifier.at("version");
      state_.updated[name] = Member(identifier, "lastUpdated");
    }
    for (const char* kind : {"add", "remove"}) {
      if (!action.contains(kind)) continue;
      const Json& file = action.at(kind);
      const std::string path = PercentDecode(file.at("path").get<std::string>());
      state_.files.erase(path);
      state_.tombstones.erase(path);
      if (action.contains("add")) {
        state_.files[path] = std::make_shared<DataFile>(delta::FileOf(file, table(), location_));
      } else if (Member(file, "deletionTimestamp").is_number()) {
        state_.tombstones[path] = file.at("deletionTimestamp");
      }
    }
  }

  void ApplyLast() {
    for (const Json& action : ParseLines(log_->last()->bytes)) Apply(action);
    applied_ = version();
  }

  // The names of the parts of each checkpoint that is whole.
  Result<std::map<int64_t, std::vector<std::string>>> ListCheckpoints() {
    std::map<std::pair<int64_t, size_t>, std::vector<std::string>> found;
    for (const FileStore::Entry& file :
         TRY(store_->List(LogPath(""), FileStore::Depth::kFolder, ""))) {
      const auto parts =
          file.name | std::views::split('.') | std::ranges::to<std::vector<std::string>>();
      if ((parts.size() != 3 && parts.size() != 5) || parts[1] != "checkpoint" ||
          parts.back() != "parquet")
        continue;
      found[{std::stoll(parts[0]), parts.size() == 3 ? 1 : std::stoul(parts[3])}].push_back(
          file.name);
    }
    std::map<int64_t, std::vector<std::string>> whole;
    for (auto& [identity, names] : found) {
      if (names.size() == identity.second) whole[identity.first] = std::move(names);
    }
    return whole;
  }

  Status CatchUp() {
    if (!log_->last() || applied_ != version() || !TRY(log_->HasLast())) {
      state_ = {};
      applied_ = -1;
      TRY(log_->Refresh());
      if (!log_->last()) return {};
      const auto checkpoints = TRY(ListCheckpoints());
      TRY(log_->Seek(checkpoints.empty() ? 0 : checkpoints.rbegin()->first));
      for (const std::string& name :
           checkpoints.empty() ? std::vector<std::string>() : checkpoints.rbegin()->second) {
        TRY(delta::ReadCheckpoint(TRY(store_->Read(LogPath("/" + name))), [&](const Json& action) {
          Apply(action);
          return Status();
        }));
      }
      ApplyLast();
    }
    while (TRY(log_->Step())) ApplyLast();
    return {};
  }

  Result<bool> Append(const char* operation, const std::vector<Json>& actions) {
    std::string text = Json{{"commitInfo",
                             {{"timestamp", NowMillis()},
                              {"operation", operation},
                              {"operationParameters", Json::object()},
                              {"engineInfo", "Freshet"},
                              {"txnId", NewUuid()}}}}
                           .dump() +
                       '\n';
    for (const Json& action : actions) text += action.dump() + '\n';
    if (!TRY(log_->Append(std::move(text)))) return false;
    ApplyLast();
    return true;
  }

  Status Checkpoint(Timestamp expiry) {
    std::erase_if(state_.tombstones, [&](const auto& tombstone) {
      return tombstone.second < expiry.time_since_epoch().count();
    });
    std::vector<Json> actions{{{"protocol", state_.protocol}}, {{"metaData", state_.metadata}}};
    for (const auto& [name, number] : state_.identifiers) {
      if (number >= 0 || !name.starts_with(delta::kIdentifierPrefix))
        actions.push_back(
            {{"txn",
              {{"appId", name}, {"version", number}, {"lastUpdated", state_.updated.at(name)}}}});
    }
    for (const FilePtr& file : state_.files | std::views::values)
      actions.emplace_back(Json{{"add", Unpack(file->entry)}})["add"]["dataChange"] = false;
    for (const auto& [path, time] : state_.tombstones)
      actions.push_back({{"remove",
                          {{"path", PercentEncode(path, "/=:")},
                           {"deletionTimestamp", time},
                           {"dataChange", false}}}});
    TRY(store_->Put(LogPath(fmt::format("/{:0{}}.checkpoint.parquet", version(), kVersionDigits)),
                    TRY(delta::WriteCheckpoint(actions))));
    return store_->Put(LogPath("/_last_checkpoint"),
                       Json{{"version", version()}, {"size", actions.size()}}.dump());
  }

  Json own_;
  std::optional<NumberedLog> log_;
  State state_;
  int64_t applied_ = -1;
};

}  // namespace

std::unique_ptr<LakeTable> MakeDeltaTable(LakeTable::Context context) {
  return std::make_unique<DeltaTable>(std::move(context));
}

}  // namespace freshet
