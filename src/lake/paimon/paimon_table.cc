#include <ranges>

#include "base/units.h"
#include "lake/avro.h"
#include "lake/hive/metastore.h"
#include "lake/numbered_log.h"
#include "lake/paimon/manifests.h"
#include "lake/paimon/schema.h"

namespace freshet {
namespace {

using paimon::kAdd;
using paimon::kDelete;

constexpr auto kProgressProperty = "freshet.progress";
constexpr size_t kMaxManifests = 16;
constexpr size_t kLargeManifestEntries = 1000;

class PaimonTable final : public LakeTable {
 public:
  explicit PaimonTable(Context context) : LakeTable(std::move(context)) {}

  Status Prepare() override {
    TRY(CheckTypes(context_, [](const Field& field) {
      return field.name.starts_with("_KEY_") || field.name == "_LEVEL"
                 ? "the format keeps that name for itself"
                 : "";
    }));
    own_ = paimon::NewSchema(table(), FormatProperties());
    TRY(paimon::CheckOptions(own_));
    TRY(Locate(fmt::format("{}/{}.db/{}", context_.config.warehouse, table().path.database,
                           table().path.table)));
    schemas_.emplace(*store_, NumberedLog::Naming{location_ + "/schema", "schema-", "", 1, 0});
    snapshots_.emplace(*store_, NumberedLog::Naming{location_ + "/snapshot", "snapshot-"});
    layout_ = {Dialect::kPaimon, LakeColumns(table())};
    if (!table().keyed()) return {};
    layout_.columns.insert_range(
        layout_.columns.begin(),
        std::array<Field, 2>{{{std::string(kSequenceNumberColumn), {TypeKind::kBigInt, false}},
                              {std::string(kKindColumn), {TypeKind::kTinyInt, false}}}});
    layout_.key = StoredKeyNames(table().descriptor);
    return {};
  }

  Result<bool> Establish() override {
    TRY(schemas_->Refresh());
    const bool existed = schemas_->last().has_value();
    std::optional<Json> next = own_;
    if (existed) {
      const Json schema = Json::parse(schemas_->last()->bytes);
      if (!paimon::HaveSameLayout(schema, own_))
        return Differs("other keys, partitions or buckets");
      const size_t known =
          TRY(CompareColumns(paimon::DescribeColumns(schema), paimon::DescribeColumns(own_)));
      next = known < table().descriptor.schema.columns.size()
                 ? std::optional(paimon::AddColumns(schema, table(), known))
                 : std::nullopt;
    }
    if (next && !TRY(schemas_->Append(next->dump(2))))
      return Fail(Errc::kConflict, "another writer has just changed the schema of {}", location_);
    TRY(HiveTable::Register(context_,
                            {location_,
                             {{"table_type", "PAIMON"},
                              {"storage_handler", "org.apache.paimon.hive.PaimonStorageHandler"}},
                             "org.apache.paimon.hive.mapred.PaimonInputFormat",
                             "org.apache.paimon.hive.mapred.PaimonOutputFormat",
                             "org.apache.paimon.hive.PaimonSerDe"}));
    return existed;
  }

  Result<Head> Load() override {
    TRY(schemas_->Refresh());
    if (!schemas_->last()) return Missing();
    const Json schema = Json::parse(schemas_->last()->bytes);
    const std::string later =
        TRY(CheckColumns(paimon::DescribeColumns(schema), paimon::DescribeColumns(own_)));
    TRY(paimon::CheckOptions(schema));
    if (!paimon::HaveSameLayout(schema, own_)) return Differs("other keys, partitions or buckets");
    changelog_ = schema.at("options").value("changelog-producer", "none") == "input";

    TRY(snapshots_->Refresh());
    list_.clear();
    if (!snapshots_->last()) return Head{.later_column = later};
    const Json snapshot = Json::parse(snapshots_->last()->bytes);
    Head head{snapshot.at("id"), snapshot.at("id"), TRY(FindProgress(snapshot)), {}, later};
    for (const char* part : {"baseManifestList", "deltaManifestList"})
      list_.append_range(TRY(ReadList(snapshot.at(part))));
    std::erase_if(manifests_, [&](const auto& cached) {
      return std::ranges::none_of(
          list_, [&](const Json& manifest) { return manifest.at("_FILE_NAME") == cached.first; });
    });
    for (const Change& change : TRY(Combine(list_))) head.files.push_back(change.file);
    live_files_ = head.files.size();
    return head;
  }

  Result<bool> Commit(const Edit& edit, FileNames& names, Timestamp /*expiry*/) override {
    const int64_t schema_id = schemas_->last()->number;
    std::vector<Json> delta;
    std::vector<Json> changelog;
    int64_t delta_rows = 0;
    int64_t changelog_rows = 0;
    for (const FilePtr& file : edit.removed) {
      delta.emplace_back(Unpack(file->entry))["_KIND"] = kDelete;
      delta_rows -= file->rows;
    }
    for (const FilePtr& file : edit.added) {
      const bool changes = file->content == DataFile::Content::kChangelog;
      (changes ? changelog : delta)
          .push_back(TRY(paimon::EntryOf(*file, table(), layout_, schema_id)));
      (changes ? changelog_rows : delta_rows) += file->rows;
    }

    const Json parent =
        snapshots_->last() ? Json::parse(snapshots_->last()->bytes) : Json::object();
    const char* kind = edit.removed.empty() ? "APPEND" : "OVERWRITE";
    Json snapshot{{"version", 3},
                  {"id", parent.value("id", int64_t{0}) + 1},
                  {"schemaId", schema_id},
                  {"commitUser", "freshet"},
                  {"commitIdentifier", INT64_MAX},
                  {"commitKind", edit.same_rows ? "COMPACT" : kind},
                  {"timeMillis", NowMillis()},
                  {"logOffsets", Json::object()},
                  {"totalRecordCount", parent.value("totalRecordCount", int64_t{0}) + delta_rows},
                  {"deltaRecordCount", delta_rows},
                  {"changelogRecordCount", changelog_rows},
                  {"properties", {{kProgressProperty, Encode(edit.progress)}}}};
    for (const char* kept : {"indexManifest", "statistics", "watermark"}) {
      if (parent.contains(kept)) snapshot[kept] = parent.at(kept);
    }
    snapshot["baseManifestList"] = TRY(WriteList(TRY(Fold(names)), names));
    snapshot["deltaManifestList"] = TRY(WriteList(TRY(WriteManifest(delta, names)), names));
    if (!changelog.empty())
      snapshot["changelogManifestList"] =
          TRY(WriteList(TRY(WriteManifest(changelog, names)), names));
    if (!TRY(snapshots_->Append(snapshot.dump(2)))) return false;
    // Readers look further if a hint is behind.
    std::ignore = store_->Put(location_ + "/snapshot/LATEST", snapshot.at("id").dump());
    return true;
  }

  Status Expire(Timestamp expiry) override {
    if (!snapshots_->last()) return {};
    const Json options = Json::parse(schemas_->last()->bytes).at("options");
    expiry = RetainFor(options.value("snapshot.time-retained", "0"), expiry);
    const int64_t least =
        ParseInteger(options.value("snapshot.num-retained.min", "1"), 1, INT32_MAX)
            .value_or(INT32_MAX);
    int64_t needed = snapshots_->last()->number + 1 - least;
    for (const Json& consumer : TRY(ReadAll("consumer")))
      needed = std::min(needed, consumer.at("nextSnapshot").get<int64_t>());
    const auto first = TRY(snapshots_->Trim(expiry, needed));
    return first ? store_->Put(location_ + "/snapshot/EARLIEST", fmt::to_string(*first)) : Status();
  }

  Result<std::set<std::string>> Referenced() override {
    if (!TRY(store_->List(location_ + "/branch", FileStore::Depth::kTree, "")).empty())
      return Fail(Errc::kUnsupported,
                  "{} has branches, so its unused files are left to Paimon's own tools", location_);
    std::vector<Json> snapshots = TRY(ReadAll("snapshot"));
    for (const char* folder : {"tag", "changelog"}) snapshots.append_range(TRY(ReadAll(folder)));
    std::set<std::string> names;
    int64_t previous = -1;
    std::ranges::sort(snapshots, {},
                      [](const Json& snapshot) { return snapshot.at("id").get<int64_t>(); });
    for (const Json& snapshot : snapshots) {
      // What a snapshot starts from is what the one before ended with.
      const bool follows = std::exchange(previous, snapshot.at("id")) + 1 == snapshot.at("id");
      std::vector<Json> adding;
      for (const std::string_view part :
           {"baseManifestList", "deltaManifestList", "changelogManifestList"}) {
        const Json& list = Member(snapshot, std::string(part));
        if (list.is_null()) continue;
        names.insert(list);
        for (const Json& manifest : TRY(ReadList(list))) {
          names.insert(manifest.at("_FILE_NAME"));
          if (!follows || !part.starts_with("base")) adding.push_back(manifest);
        }
      }
      for (const Change& change : TRY(Combine(adding))) names.insert(BaseName(change.file->path));
      manifests_.clear();
    }
    return names;
  }

  [[nodiscard]] bool Collectable(std::string_view name) const override {
    return name.starts_with("manifest/manifest-") ||
           (name.contains("bucket-") && name.ends_with(".parquet"));
  }
  [[nodiscard]] Removal removal() const override {
    return table().keyed() ? Removal::kSortedRuns : Removal::kRewrite;
  }
  [[nodiscard]] bool keeps_changelog() const override { return changelog_; }
  [[nodiscard]] std::string PathFor(const DataFile& file, const std::string& name) const override {
    return fmt::format("{}{}-{}.parquet", Folder(file),
                       file.content == DataFile::Content::kChangelog ? "changelog" : "data", name);
  }

 private:
  struct Change {
    int kind;
    FilePtr file;
  };

  [[nodiscard]] std::string Folder(const DataFile& file) const {
    return fmt::format("{}/{}bucket-{}/", location_, PartitionFolders(table(), file.partition),
                       table().descriptor.bucket_key.empty() ? 0 : *file.bucket);
  }
  [[nodiscard]] std::string ManifestPath(const std::string& name) const {
    return location_ + "/manifest/" + name;
  }

  // The files of a folder whose names start with its own.
  Result<std::vector<Json>> ReadAll(const std::string& folder) {
    std::vector<Json> all;
    for (const FileStore::Entry& file :
         TRY(store_->List(location_ + "/" + folder, FileStore::Depth::kFolder, ""))) {
      if (!file.name.starts_with(folder + "-")) continue;
      if (const auto text =
              TRY(store_->Find(fmt::format("{}/{}/{}", location_, folder, file.name))))
        all.push_back(Json::parse(*text));
    }
    return all;
  }

  // Other engines' snapshots lack it.
  Result<std::optional<Progress>> FindProgress(Json snapshot) {
    while (!Member(snapshot, "properties").contains(kProgressProperty)) {
      const auto earlier =
          TRY(store_->Find(snapshots_->PathOf(snapshot.at("id").get<int64_t>() - 1)));
      if (!earlier) return std::nullopt;
      snapshot = Json::parse(*earlier);
    }
    return DecodeProgress(snapshot.at("properties").at(kProgressProperty).get<std::string>());
  }

  Result<std::vector<Json>> ReadList(const std::string& name) {
    return ReadAvro(TRY(store_->Read(ManifestPath(name))));
  }

  Result<std::vector<Change>> Parse(const std::vector<Json>& entries) {
    std::vector<Change> changes;
    for (const Json& entry : entries) {
      const Json& meta = entry.at("_FILE");
      std::vector<std::string>& columns = column_names_[meta.at("_SCHEMA_ID")];
      if (columns.empty())
        columns.assign_range(paimon::DescribeColumns(Json::parse(
                                 TRY(store_->Read(schemas_->PathOf(meta.at("_SCHEMA_ID")))))) |
                             std::views::keys);
      DataFile file = TRY(paimon::FileOf(entry, table(), columns));
      const Json& external = Member(meta, "_EXTERNAL_PATH");
      file.path = external.is_null() ? Folder(file) + meta.at("_FILE_NAME").get<std::string>()
                                     : external.get<std::string>();
      changes.emplace_back(entry.at("_KIND"), std::make_shared<DataFile>(std::move(file)));
    }
    return changes;
  }

  // What the manifests come to, without the files that they both add and delete.
  Result<std::vector<Change>> Combine(std::span<const Json> manifests) {
    std::map<std::pair<std::string_view, int>, Change> net;
    for (const Json& manifest : manifests) {
      const std::string name = manifest.at("_FILE_NAME");
      if (!manifests_.contains(name)) {
        std::vector<Change> changes = TRY(Parse(TRY(ReadList(name))));
        manifests_[name] = std::move(changes);
      }
      for (const Change& change : manifests_.at(name)) {
        const std::pair<std::string_view, int> identity(change.file->path, change.file->level);
        if (change.kind == kAdd || net.erase(identity) == 0) net.insert_or_assign(identity, change);
      }
    }
    return std::vector(std::from_range, net | std::views::values);
  }

  // The head's manifests, with the last of them as one if they have become many.
  Result<std::vector<Json>> Fold(FileNames& names) {
    const auto size = [&](const Json& manifest) {
      return manifests_.at(manifest.at("_FILE_NAME")).size();
    };
    auto first = std::ranges::find_if(
        list_, [&](const Json& manifest) { return size(manifest) < kLargeManifestEntries; });
    if (std::ranges::fold_left(list_ | std::views::transform(size), size_t{0}, std::plus()) >
        2 * live_files_ + kLargeManifestEntries) {
      first = list_.begin();
    } else if (std::cmp_less_equal(list_.end() - first, kMaxManifests)) {
      return list_;
    }
    std::vector<Json> entries;
    for (const Change& change : TRY(Combine({first, list_.end()})))
      entries.push_back(Unpack(change.file->entry));
    std::vector<Json> folded(list_.begin(), first);
    folded.append_range(TRY(WriteManifest(entries, names)));
    return folded;
  }

  // A list of one, or of none if there are no entries.
  Result<std::vector<Json>> WriteManifest(const std::vector<Json>& entries, FileNames& names) {
    std::vector<Json> list;
    if (entries.empty()) return list;
    const std::string name = "manifest-" + names.Next();
    const std::string bytes = WriteAvro(paimon::ManifestSchema(), entries);
    TRY(store_->Put(ManifestPath(name), bytes));
    list.push_back(TRY(
        paimon::Summarize(name, std::ssize(bytes), entries, table(), schemas_->last()->number)));
    return list;
  }

  Result<std::string> WriteList(const std::vector<Json>& manifests, FileNames& names) {
    std::string name = "manifest-list-" + names.Next();
    TRY(store_->Put(ManifestPath(name), WriteAvro(paimon::ListSchema(), manifests)));
    return name;
  }

  Json own_;
  std::optional<NumberedLog> schemas_;
  std::optional<NumberedLog> snapshots_;
  std::map<int64_t, std::vector<std::string>> column_names_;  // By schema id.
  std::map<std::string, std::vector<Change>> manifests_;
  // Of the head.
  std::vector<Json> list_;
  size_t live_files_ = 0;
  bool changelog_ = false;
};

}  // namespace

std::unique_ptr<LakeTable> MakePaimonTable(LakeTable::Context context) {
  return std::make_unique<PaimonTable>(std::move(context));
}

}  // namespace freshet
