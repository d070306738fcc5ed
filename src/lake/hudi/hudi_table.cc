// Hudi's timeline is named by times, so making a file there finds no conflict. The commit is an
// entry in a numbered log of our own. Whoever finds the newest entry unpublished moves its files
// into their partitions and adds its instant, which may be done any number of times.

#include <ranges>

#include "base/random.h"
#include "lake/hive/metastore.h"
#include "lake/hudi/description.h"
#include "lake/numbered_log.h"

namespace freshet {
namespace {

constexpr int kVersion = 1;
constexpr std::string_view kStaged = ".hoodie/.freshet/staged/";
// Another engine's instant is noticed if it starts no more than this many of ours ago.
constexpr size_t kWatchedInstants = 10;

struct Instant {
  [[nodiscard]] bool complete() const { return !action.contains('.') && action != "inflight"; }
  [[nodiscard]] bool writes() const {
    return action.contains("commit") || action.starts_with("compaction") || action == "inflight";
  }

  std::string action;  // Of its furthest state, as the end of that file's name.
  std::vector<std::string> files;
};

class HudiTable final : public LakeTable {
 public:
  explicit HudiTable(Context context) : LakeTable(std::move(context)) {}

  Status Prepare() override {
    TRY(CheckTypes(context_, hudi::Refuse));
    TRY(CheckDistinct(context_));
    TRY(Locate(fmt::format("{}/{}/{}", context_.config.warehouse, table().path.database,
                           table().path.table)));
    log_.emplace(*store_, NumberedLog::Naming{OwnFolder() + "/commits", "", ".json"});
    schema_ = hudi::AvroSchema(table());
    layout_ = {Dialect::kHudi, LakeColumns(table()), {}, PartitionColumns(table())};
    return {};
  }

  Result<bool> Establish() override {
    const bool existed = TRY(Refresh());
    if (existed) {
      if (state_.at("partitions") != table().descriptor.partition_key ||
          state_.at("key") != table().descriptor.schema.primary_key)
        return Differs("other keys or partitions");
      TRY(CompareColumns(hudi::DescribeColumns(state_.at("schema")),
                         hudi::DescribeColumns(schema_)));
    } else {
      if (!TRY(ListTimeline("")).empty()) return Differs("commits of another writer");
      TRY(store_->Put(Timeline("hoodie.properties"), hudi::TableProperties(table())));
      state_ = {{"version", kVersion},
                {"partitions", table().descriptor.partition_key},
                {"key", table().descriptor.schema.primary_key},
                {"files", Json::object()},
                {"seen", Json::array()},
                {"progress", Encode(Progress())}};
    }
    if (Member(state_, "schema") != schema_ &&
        !TRY(Commit({TRY(DecodeProgress(state_.at("progress").get<std::string>()))})))
      return Fail(Errc::kConflict, "another writer has just changed the Hudi table at {}",
                  location_);
    TRY(HiveTable::Register(context_,
                            {location_,
                             {{"spark.sql.sources.provider", "hudi"}},
                             "org.apache.hudi.hadoop.HoodieParquetInputFormat",
                             "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
                             "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"}));
    return existed;
  }

  Result<Head> Load() override {
    if (!TRY(Refresh())) return Missing();
    return DescribeHead();
  }

  // Only a listing shows other engines' commits, and that takes as long as the timeline is.
  Result<Head> Recall() override {
    const bool was_published = std::exchange(published_, false);
    published_ = was_published && TRY(log_->HasLast()) && !TRY(log_->Step());
    if (!published_) return Load();
    // What is wrong with it may have been mended since.
    return DescribeHead().or_else([&](const Error&) { return Load(); });
  }

  Result<bool> Commit(const Edit& edit, FileNames& /*names*/, Timestamp /*expiry*/) override {
    return Commit(edit);
  }

  Status Expire(Timestamp expiry) override {
    TRY(log_->Trim(expiry));
    std::map<std::string, std::vector<FileStore::Entry>> listings;
    for (auto timeline = TRY(ListTimeline("")); timeline.size() > 2;
         timeline.erase(timeline.begin())) {
      const auto& [time, instant] = *timeline.begin();
      if (!instant.complete() || time >= state_.at("seen").back() ||
          hudi::TimeOf(std::next(timeline.begin())->first) >= expiry)
        break;
      // Without its instant, what it replaced would be seen again.
      const Json commit =
          instant.action == "replacecommit" ? TRY(ReadCommit(time, instant)) : Json::object();
      for (const auto& replaced : Member(commit, "partitionToReplaceFileIds").items()) {
        const std::string folder =
            replaced.key().empty() ? location_ : location_ + "/" + replaced.key();
        if (!listings.contains(folder))
          listings.emplace(folder, TRY(store_->List(folder, FileStore::Depth::kFolder, "")));
        for (const FileStore::Entry& file : listings.at(folder)) {
          if (std::ranges::contains(replaced.value(), Json(hudi::FileIdOf(file.name))))
            TRY(store_->Remove(folder + "/" + file.name));
        }
      }
      for (const std::string& name : instant.files) TRY(store_->Remove(Timeline(name)));
    }
    return {};
  }

  // A commit's files leave the staging folder when it is loaded.
  Result<std::set<std::string>> Referenced() override { return {}; }
  [[nodiscard]] bool Collectable(std::string_view name) const override {
    return name.starts_with(kStaged);
  }
  [[nodiscard]] Removal removal() const override { return Removal::kRewrite; }
  [[nodiscard]] std::string PathFor(const DataFile& /*file*/,
                                    const std::string& name) const override {
    return fmt::format("{}/{}{}", location_, kStaged, name);
  }
  [[nodiscard]] std::string OwnFolder() const override { return Timeline(".freshet"); }

 private:
  [[nodiscard]] std::string Timeline(std::string_view name) const {
    return fmt::format("{}/.hoodie/{}", location_, name);
  }

  static std::string FolderOf(const std::string& relative) {
    return relative.contains('/') ? relative.substr(0, relative.rfind('/')) : "";
  }

  static PartitionValues ValuesOf(const std::string& relative) {
    PartitionValues values;
    for (const auto part : std::views::split(FolderOf(relative), '/'))
      values.emplace_back(std::string_view(part).substr(std::string_view(part).find('=') + 1));
    return values;
  }

  Result<Head> DescribeHead() {
    Head head{log_->last()->number, std::stoll(state_.at("seen").back().get<std::string>()),
              TRY(DecodeProgress(state_.at("progress").get<std::string>()))};
    head.later_column = TRY(
        CheckColumns(hudi::DescribeColumns(state_.at("schema")), hudi::DescribeColumns(schema_)));
    for (const auto& entry : state_.at("files").items()) {
      const Json& file = entry.value();
      DataFile known{.partition = ValuesOf(entry.key()),
                     .path = location_ + "/" + entry.key(),
                     .rows = file.at("rows"),
                     .bytes = file.at("bytes")};
      if (known.partition.size() != table().descriptor.partition_key.size())
        return Fail(
            Errc::kDamaged,
            "another writer has put {} outside the table's partitions; restore the instant before",
            known.path);
      if (file.contains("bucket")) known.bucket = file.at("bucket");
      if (file.contains("begin")) known.offsets = {file.at("begin"), file.at("end")};
      head.files.push_back(std::make_shared<DataFile>(std::move(known)));
    }
    return head;
  }

  Result<std::map<std::string, Instant>> ListTimeline(const std::string& after) {
    std::map<std::string, Instant> timeline;
    for (const FileStore::Entry& file :
         TRY(store_->List(location_ + "/.hoodie", FileStore::Depth::kFolder, after))) {
      const size_t dot = file.name.find_first_not_of("0123456789");
      if (dot == 0 || dot == std::string::npos || file.name[dot] != '.') continue;
      Instant& instant = timeline[file.name.substr(0, dot)];
      if (instant.files.empty() || !instant.complete()) instant.action = file.name.substr(dot + 1);
      // The file that completes it goes last.
      instant.files.insert(Instant{file.name.substr(dot + 1)}.complete() ? instant.files.end()
                                                                         : instant.files.begin(),
                           file.name);
    }
    return timeline;
  }

  Result<Json> ReadCommit(const std::string& time, const Instant& instant) {
    const std::string text = TRY(store_->Read(Timeline(time + "." + instant.action)));
    return text.empty() ? Json::object() : Json::parse(text);
  }

  // Takes in what another engine has committed.
  void Follow(const Json& commit) {
    std::set<std::pair<std::string, std::string>> gone;
    for (const auto& replaced : Member(commit, "partitionToReplaceFileIds").items()) {
      for (const Json& id : replaced.value()) gone.emplace(replaced.key(), id);
    }
    Json written = Json::object();
    for (const Json& stat : Member(commit, "partitionToWriteStats") | std::views::join) {
      const std::string path = stat.at("path");
      gone.emplace(FolderOf(path), hudi::FileIdOf(path));
      written[path] = {{"rows", stat.at("numWrites")}, {"bytes", stat.at("fileSizeInBytes")}};
    }
    std::erase_if(state_["files"].get_ref<Json::object_t&>(), [&](const auto& file) {
      return gone.contains({FolderOf(file.first), hudi::FileIdOf(file.first)});
    });
    state_["files"].update(written);
  }

  // Returns whether the table exists.
  Result<bool> Refresh() {
    published_ = false;
    TRY(log_->Refresh());
    if (!log_->last()) return false;
    state_ = Json::parse(log_->last()->bytes);
    TRY(CheckFormatVersion("a Hudi table's commit log", state_.at("version"), kVersion));
    if (!TRY(store_->Read(Timeline("hoodie.properties"))).contains("hoodie.table.version=6"))
      return Fail(Errc::kUnsupported,
                  "the Hudi table at {} has been upgraded, but tiering writes table version 6",
                  location_);
    std::set<std::string> seen = state_.at("seen");
    const auto timeline = TRY(ListTimeline(*seen.begin()));
    const auto own = timeline.find(state_.at("instant"));
    if (own == timeline.end() ||
        (own->second.action == "replacecommit" && own->second.files.size() == 1))
      TRY(Publish());
    pending_.reset();
    for (const auto& [time, instant] : timeline) {
      if (!instant.writes() || seen.contains(time)) continue;
      if (!instant.complete()) {
        if (!pending_) pending_ = time;
        continue;
      }
      const Json commit = TRY(ReadCommit(time, instant));
      // One of ours, which is newer than the entry.
      if (Member(commit, "extraMetadata").contains("freshet")) continue;
      Follow(commit);
      seen.insert(time);
    }
    state_["seen"] = seen;
    published_ = true;
    return true;
  }

  Status Publish() {
    std::set<std::string> folders;
    for (const auto& move : state_.at("moves").items()) {
      const std::string target = move.value();
      TRY(store_->Move(location_ + "/" + move.key(), location_ + "/" + target));
      folders.insert(target.substr(0, target.rfind('/') + 1));
    }
    const std::string instant = state_.at("instant");
    for (const std::string& folder : folders) {
      const std::string path = fmt::format("{}/{}.hoodie_partition_metadata", location_, folder);
      if (!TRY(store_->Find(path)))
        TRY(store_->Put(path, fmt::format("commitTime={}\npartitionDepth={}\n", instant,
                                          table().descriptor.partition_key.size())));
    }
    // An instant from before the timeline's start would hide the files of those in between.
    if (!TRY(log_->HasLast()))
      return Fail(Errc::kConflict, "the Hudi table at {} has moved on", location_);
    const Json& commit = state_.at("commit");
    if (!commit.contains("partitionToReplaceFileIds"))
      return store_->Put(Timeline(instant + ".commit"), commit.dump());
    TRY(store_->Put(Timeline(instant + ".replacecommit"), commit.dump()));
    // Hudi's clustering looks for this. It comes last, so that the instant is never pending.
    return store_->Put(Timeline(instant + ".replacecommit.requested"), "");
  }

  Result<bool> Commit(const Edit& edit) {
    if (pending_ && !edit.removed.empty())
      return Fail(Errc::kBusy, "the Hudi table at {} has another writer's unfinished instant {}",
                  location_, *pending_);
    published_ = false;
    Json& seen = state_["seen"];
    const std::string instant = hudi::InstantAt(std::max(
        SystemClock().Now(), seen.empty() ? Timestamp() : hudi::TimeOf(seen.back()) + Millis(1)));
    seen.push_back(instant);
    while (seen.size() > kWatchedInstants && (!pending_ || seen.at(1) < *pending_)) seen.erase(0);

    Json commit{{"partitionToWriteStats", Json::object()},
                {"compacted", false},
                {"operationType", edit.removed.empty() ? "INSERT" : "INSERT_OVERWRITE"},
                {"extraMetadata", {{"schema", schema_.dump()}, {"freshet", NewUuid()}}}};
    for (const FilePtr& file : edit.removed) {
      const std::string relative = file->path.substr(location_.size() + 1);
      commit["partitionToReplaceFileIds"][FolderOf(relative)].push_back(hudi::FileIdOf(relative));
      state_["files"].erase(relative);
    }
    Json moves = Json::object();
    for (const FilePtr& file : edit.added) {
      const std::string id = NewUuid() + "-0";
      const std::string relative = fmt::format(
          "{}{}_0-0-0_{}.parquet", PartitionFolders(table(), file->partition), id, instant);
      moves[file->path.substr(location_.size() + 1)] = relative;
      Json& known = state_["files"][relative] = {{"rows", file->rows},
                                                 {"bytes", file->bytes},
                                                 {"begin", file->offsets.begin},
                                                 {"end", file->offsets.end}};
      if (file->bucket) known["bucket"] = *file->bucket;
      commit["partitionToWriteStats"][FolderOf(relative)].push_back(
          {{"fileId", id},
           {"path", relative},
           {"partitionPath", FolderOf(relative)},
           {"prevCommit", "null"},
           {"numWrites", file->rows},
           {"numInserts", file->rows},
           {"numDeletes", 0},
           {"numUpdateWrites", 0},
           {"totalWriteErrors", 0},
           {"totalWriteBytes", file->bytes},
           {"fileSizeInBytes", file->bytes}});
    }
    state_.update({{"instant", instant},
                   {"commit", commit},
                   {"moves", moves},
                   {"schema", schema_},
                   {"progress", Encode(edit.progress)}});
    if (!TRY(log_->Append(state_.dump()))) return false;
    TRY(Publish());
    published_ = true;
    return true;
  }

  Json schema_;
  std::optional<NumberedLog> log_;
  // The newest entry, with what other engines have committed since.
  Json state_;
  bool published_ = false;  // Whether that is so, and the entry is known to be on the timeline.
  std::optional<std::string> pending_;  // The first of their instants that is not complete.
};

}  // namespace

std::unique_ptr<LakeTable> MakeHudiTable(LakeTable::Context context) {
  return std::make_unique<HudiTable>(std::move(context));
}

}  // namespace freshet
