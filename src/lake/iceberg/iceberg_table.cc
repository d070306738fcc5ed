#include <random>
#include <ranges>

#include "lake/avro.h"
#include "lake/iceberg/catalogs.h"
#include "lake/iceberg/manifests.h"
#include "lake/iceberg/metadata.h"

namespace freshet {
namespace {

using Content = DataFile::Content;

// A property of the table and not of a snapshot, so that no engine's expiry loses it. The second
// is the sequence number of the snapshot that it came with.
constexpr auto kProgressProperty = "freshet.progress";
constexpr auto kSequenceProperty = "freshet.sequence-number";
constexpr size_t kMaxManifests = 16;
constexpr size_t kLargeManifestEntries = 1000;

const char* OperationOf(const Edit& edit) {
  if (edit.same_rows) return "replace";
  const bool only_rows = std::ranges::all_of(
      edit.added, [](const FilePtr& file) { return file->content == Content::kRows; });
  return only_rows && edit.removed.empty() ? "append" : "overwrite";
}

class IcebergTable final : public LakeTable {
 public:
  explicit IcebergTable(Context context) : LakeTable(std::move(context)) {}

  Status Prepare() override {
    TRY(CheckTypes(context_, RefuseNanos));
    constexpr std::array kCatalogs{iceberg::OpenFileCatalog, iceberg::OpenHiveCatalog,
                                   iceberg::OpenRestCatalog};
    catalog_ = TRY(kCatalogs[std::to_underlying(context_.config.metastore)](context_));
    own_ = iceberg::NewMetadata(table(), catalog_->DefaultLocation(), FormatProperties());
    return {};
  }

  Result<bool> Establish() override {
    TRY(catalog_->Load());
    const bool existed = !metadata().is_null();
    if (existed) {
      TRY(CheckLayout());
      const size_t known =
          TRY(CompareColumns(iceberg::DescribeColumns(metadata()), iceberg::DescribeColumns(own_)));
      if (known == table().descriptor.schema.columns.size() ||
          TRY(catalog_->Update(iceberg::AddColumns(metadata(), table(), known))))
        return true;
    } else if (TRY(catalog_->Create(own_))) {
      return false;
    }
    return Fail(Errc::kConflict, "another writer has just changed the Iceberg table {}",
                table().path);
  }

  Result<Head> Load() override {
    TRY(catalog_->Load());
    if (metadata().is_null()) return Missing();
    TRY(CheckLayout());
    const std::string later =
        TRY(CheckColumns(iceberg::DescribeColumns(metadata()), iceberg::DescribeColumns(own_)));
    layout_ = {Dialect::kIceberg, iceberg::ColumnsWithIds(metadata(), table())};
    format_.emplace(metadata(), table(), layout_.columns);

    Head head{.version = metadata().at("last-sequence-number"), .later_column = later};
    const Json& snapshot = iceberg::CurrentSnapshot(metadata());
    const Json& properties = Member(metadata(), "properties");
    if (properties.contains(kProgressProperty)) {
      head.progress = TRY(DecodeProgress(properties.at(kProgressProperty).get<std::string>()));
      if (!Descends(snapshot, std::stoll(properties.at(kSequenceProperty).get<std::string>())))
        return Fail(Errc::kDamaged,
                    "the Iceberg table at {} has been rolled back, and lacks rows that were tiered",
                    location_);
    }
    list_.clear();
    if (!snapshot.is_null()) {
      head.snapshot = snapshot.at("snapshot-id");
      list_ = TRY(ReadList(snapshot));
    }
    auto earlier = std::exchange(manifests_, {});
    for (const Json& listed : list_) {
      const std::string path = listed.at("manifest_path");
      auto cached = earlier.extract(path);
      Files files =
          cached ? std::move(cached.mapped()) : TRY(format_->Read(TRY(store_->Read(path)), listed));
      head.files.append_range(files);
      manifests_[path] = std::move(files);
    }
    return head;
  }

  Result<bool> Commit(const Edit& edit, FileNames& names, Timestamp expiry) override {
    std::random_device random;
    const int64_t id = std::uniform_int_distribution<int64_t>(1)(random);
    const int64_t sequence = metadata().at("last-sequence-number").get<int64_t>() + 1;
    const std::set<FilePtr> removed(std::from_range, edit.removed);
    const auto is_small = [](const Files& files) { return files.size() < kLargeManifestEntries; };
    const bool fold = std::cmp_greater_equal(
        std::ranges::count_if(manifests_ | std::views::values, is_small), kMaxManifests);

    std::map<Content, std::vector<Json>> entries;
    std::vector<Json> list;
    for (const FilePtr& file : edit.added)
      entries[file->content].emplace_back(TRY(format_->EntryOf(*file)))["snapshot_id"] = id;
    for (const Json& listed : list_) {
      const Files& files = manifests_.at(listed.at("manifest_path"));
      if (!files.empty() && !(fold && is_small(files)) &&
          std::ranges::none_of(files,
                               [&](const FilePtr& file) { return removed.contains(file); })) {
        list.push_back(listed);
        continue;
      }
      for (const FilePtr& file : files) {
        Json& entry = entries[file->content].emplace_back(Unpack(file->entry));
        entry["status"] = removed.contains(file) ? iceberg::kDeleted : iceberg::kExisting;
        if (removed.contains(file)) entry["snapshot_id"] = id;
      }
    }
    for (const std::vector<Json>& some : entries | std::views::values) {
      const std::string path = fmt::format("{}/metadata/{}-m.avro", location_, names.Next());
      Json& listed = list.emplace_back(
          Json{{"manifest_path", path}, {"sequence_number", sequence}, {"added_snapshot_id", id}});
      TRY(store_->Put(path, format_->Write(some, listed)));
    }

    Json snapshot{
        {"snapshot-id", id},
        {"sequence-number", sequence},
        {"timestamp-ms", std::max(NowMillis(), metadata().at("last-updated-ms").get<int64_t>())},
        {"manifest-list", fmt::format("{}/metadata/snap-{}.avro", location_, names.Next())},
        {"schema-id", metadata().at("current-schema-id")},
        {"summary", Summarize(edit, removed)}};
    if (const Json& parent = iceberg::CurrentSnapshot(metadata()); !parent.is_null())
      snapshot["parent-snapshot-id"] = parent.at("snapshot-id");
    TRY(store_->Put(snapshot.at("manifest-list"),
                    WriteAvro(iceberg::ListSchema(), list,
                              {{"format-version", "2"},
                               {"snapshot-id", fmt::to_string(id)},
                               {"sequence-number", fmt::to_string(sequence)}})));
    Json updates = Json::array({{{"action", "add-snapshot"}, {"snapshot", snapshot}},
                                {{"action", "set-snapshot-ref"},
                                 {"ref-name", "main"},
                                 {"type", "branch"},
                                 {"snapshot-id", id}},
                                {{"action", "set-properties"},
                                 {"updates",
                                  {{kProgressProperty, Encode(edit.progress)},
                                   {kSequenceProperty, fmt::to_string(sequence)}}}}});
    AddExpiry(expiry, updates);
    return catalog_->Update(updates);
  }

  Status Expire(Timestamp expiry) override {
    if (!iceberg::MayCollectGarbage(metadata())) return {};
    if (Member(Member(metadata(), "properties"), "write.metadata.delete-after-commit.enabled") !=
        "false")
      TRY(catalog_->Trim());
    Json updates = Json::array();
    AddExpiry(expiry, updates);
    // A writer that came first has done the same.
    return updates.empty() ? Status() : catalog_->Update(updates).transform([](bool) {});
  }

  Result<std::set<std::string>> Referenced() override {
    std::set<std::string> names{BaseName(catalog_->metadata_file())};
    // No file is collectable then, and the snapshots may be very many.
    if (!iceberg::MayCollectGarbage(metadata())) return names;
    for (const Json& earlier : Member(metadata(), "metadata-log"))
      names.insert(BaseName(earlier.at("metadata-file").get<std::string>()));
    for (const Json& snapshot : Member(metadata(), "snapshots")) {
      names.insert(BaseName(snapshot.at("manifest-list").get<std::string>()));
      for (const Json& listed : TRY(ReadList(snapshot))) {
        const std::string path = listed.at("manifest_path");
        if (!names.insert(BaseName(path)).second) continue;
        for (const FilePtr& file : TRY(format_->Read(TRY(store_->Read(path)), listed)))
          names.insert(BaseName(file->path));
      }
    }
    return names;
  }

  [[nodiscard]] bool Collectable(std::string_view name) const override {
    if (!iceberg::MayCollectGarbage(metadata())) return false;
    if (name.starts_with("data/")) return name.ends_with(".parquet");
    return name.starts_with("metadata/") &&
           (name.ends_with(".avro") ||
            (name.ends_with(".metadata.json") && !catalog_->metadata_file().empty()));
  }
  [[nodiscard]] Removal removal() const override { return Removal::kPositionDeletes; }
  [[nodiscard]] std::string PathFor(const DataFile& file, const std::string& name) const override {
    // Readers differ over what a path's escapes mean, so it has the values alone.
    std::string folders;
    for (const std::string& value : file.partition) folders += value + "/";
    return fmt::format("{}/data/{}{}{}.parquet", location_, folders, name,
                       file.content == Content::kRows ? "" : "-deletes");
  }

 private:
  [[nodiscard]] const Json& metadata() const { return catalog_->metadata(); }

  Status CheckLayout() {
    TRY(Locate(metadata().at("location")));
    if (metadata().at("format-version") == 2 &&
        iceberg::DescribeLayout(metadata()) == iceberg::DescribeLayout(own_))
      return {};
    return Differs("another format version, or other keys, partitions or buckets");
  }

  // Whether the snapshot of that sequence number is this one or an ancestor, as far as is known.
  [[nodiscard]] bool Descends(const Json& snapshot, int64_t sequence) const {
    if (snapshot.is_null() || snapshot.at("sequence-number") <= sequence)
      return Member(snapshot, "sequence-number") == sequence;
    for (const Json& other : metadata().at("snapshots")) {
      if (other.at("snapshot-id") == Member(snapshot, "parent-snapshot-id"))
        return Descends(other, sequence);
    }
    return true;
  }

  Result<std::vector<Json>> ReadList(const Json& snapshot) {
    return ReadAvro(TRY(store_->Read(snapshot.at("manifest-list"))), iceberg::ListSchema());
  }

  void AddExpiry(Timestamp expiry, Json& updates) const {
    // Some REST catalogs take only one with each update.
    for (const int64_t id : iceberg::ExpiredSnapshots(metadata(), expiry))
      updates.push_back({{"action", "remove-snapshots"}, {"snapshot-ids", Json::array({id})}});
  }

  [[nodiscard]] Properties Summarize(const Edit& edit, const std::set<FilePtr>& removed) const {
    std::map<std::string, int64_t> counts{
        {"total-data-files", 0},       {"total-records", 0},          {"total-delete-files", 0},
        {"total-position-deletes", 0}, {"total-equality-deletes", 0}, {"total-files-size", 0}};
    const auto count = [&](std::string_view what, const DataFile& file) {
      const bool rows = file.content == Content::kRows;
      const std::string_view other = what == "deleted" ? "removed" : what;
      ++counts[rows ? fmt::format("{}-data-files", what) : fmt::format("{}-delete-files", other)];
      counts[rows ? fmt::format("{}-records", what) : fmt::format("{}-position-deletes", other)] +=
          file.rows;
      counts[fmt::format("{}-files-size", other)] += file.bytes;
    };
    for (const FilePtr& file : manifests_ | std::views::values | std::views::join)
      count(removed.contains(file) ? "deleted" : "total", *file);
    for (const FilePtr& file : edit.added) {
      count("added", *file);
      count("total", *file);
    }
    Properties summary{{"operation", OperationOf(edit)}};
    for (const auto& [name, number] : counts) summary[name] = fmt::to_string(number);
    return summary;
  }

  std::unique_ptr<iceberg::TableCatalog> catalog_;
  Json own_;
  // Of the head.
  std::optional<iceberg::ManifestFormat> format_;
  std::vector<Json> list_;
  std::map<std::string, Files> manifests_;
};

}  // namespace

std::unique_ptr<LakeTable> MakeIcebergTable(LakeTable::Context context) {
  return std::make_unique<IcebergTable>(std::move(context));
}

}  // namespace freshet
