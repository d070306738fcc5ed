// The two catalogs whose metadata files we write ourselves.

#include "base/random.h"
#include "lake/hive/metastore.h"
#include "lake/iceberg/catalogs.h"
#include "lake/iceberg/metadata.h"
#include "lake/numbered_log.h"

namespace freshet::iceberg {
namespace {

constexpr int64_t kKeptMetadataFiles = 10;
constexpr auto kLocationParameter = "metadata_location";

// Makes the next metadata of that which is in `file`, and returns its text.
std::string Advance(Json& metadata, const std::string& file, const Json& updates) {
  Json& log = metadata["metadata-log"];
  log.push_back({{"metadata-file", file}, {"timestamp-ms", metadata.at("last-updated-ms")}});
  if (std::ssize(log) > kKeptMetadataFiles) log.erase(log.begin(), log.end() - kKeptMetadataFiles);
  metadata = Apply(std::move(metadata), updates);
  return metadata.dump();
}

// Readers want a scheme.
std::string WarehouseUri(const LakeConfig& config) {
  return (UriParts(config.warehouse).scheme.empty() ? "file://" : "") + config.warehouse;
}

// Numbered files, with a hint at the newest.
class FileCatalog final : public TableCatalog {
 public:
  FileCatalog(std::shared_ptr<FileStore> store, std::string location)
      : store_(std::move(store)),
        location_(std::move(location)),
        log_(*store_, {location_ + "/metadata", "v", ".metadata.json"}) {}

  [[nodiscard]] std::string DefaultLocation() const override { return location_; }

  Status Load() override {
    TRY(log_.Refresh());
    if (!log_.last()) return Take("null");
    // Some readers trust the hint, and a writer may have died before it.
    if (hinted_ != log_.last()->number &&
        TRY(store_->Find(HintPath())) != fmt::to_string(log_.last()->number))
      TRY(Hint());
    hinted_ = log_.last()->number;
    return Take(log_.last()->bytes);
  }

  Result<bool> Create(const Json& metadata) override { return Append(metadata.dump()); }
  Result<bool> Update(const Json& updates) override {
    text_.reset();
    text_ = Advance(metadata_, log_.PathOf(log_.last()->number), updates);
    return Append(*text_);
  }
  Status Trim() override {
    return log_.Trim(Timestamp::max(), log_.last()->number - kKeptMetadataFiles)
        .transform([](auto) {});
  }

 private:
  [[nodiscard]] std::string HintPath() const { return location_ + "/metadata/version-hint.text"; }

  // A round loads several times, and the metadata has every snapshot that is kept.
  Status Take(const std::string& text) {
    if (text == text_) return {};
    metadata_ = Json::parse(text);
    text_ = text;
    return {};
  }

  Result<bool> Append(std::string metadata) {
    if (!TRY(log_.Append(std::move(metadata)))) return false;
    TRY(Hint());
    return true;
  }

  // Another writer's hint may have come first, so it looks again afterwards.
  Status Hint() {
    do {
      hinted_ = 0;
      const int64_t number = log_.last()->number;
      TRY(store_->Put(HintPath(), fmt::to_string(number)));
      hinted_ = number;
      TRY(log_.Refresh());
      if (!log_.last()) return Fail(Errc::kFileMissing, "{} has been removed", location_);
    } while (hinted_ != log_.last()->number);
    return {};
  }

  std::shared_ptr<FileStore> store_;
  const std::string location_;
  NumberedLog log_;
  int64_t hinted_ = 0;
  std::optional<std::string> text_;  // Of `metadata_`.
};

// A parameter of Hive's table names the file.
class HiveCatalog final : public TableCatalog {
 public:
  explicit HiveCatalog(const LakeTable::Context& context) : context_(context) {}

  [[nodiscard]] std::string DefaultLocation() const override {
    return fmt::format("{}/{}.db/{}", WarehouseUri(context_.config), context_.table->path.database,
                       context_.table->path.table);
  }

  Status Load() override {
    metadata_ = nullptr;
    std::optional<Properties> parameters = TRY(TRY(HiveTable::Connect(context_)).Parameters());
    if (!parameters) return {};
    file_ = (*parameters)[kLocationParameter];
    if (file_.empty())
      return Fail(Errc::kLakeTableExists,
                  "the Hive metastore already has a table {}, which is not Iceberg's",
                  context_.table->path);
    metadata_ = Json::parse(TRY(TRY(StoreOf(file_))->Read(file_)));
    return {};
  }

  Result<bool> Create(const Json& metadata) override {
    const std::string file = TRY(Write(metadata.at("location"), 0, metadata.dump()));
    return TRY(HiveTable::Connect(context_))
        .Create({metadata.at("location"), {{"table_type", "ICEBERG"}, {kLocationParameter, file}}});
  }

  Result<bool> Update(const Json& updates) override {
    const int64_t version = std::strtoll(BaseName(file_).c_str(), nullptr, 10) + 1;
    const std::string text = Advance(metadata_, file_, updates);
    const std::string file = TRY(Write(metadata_.at("location"), version, text));
    return TRY(HiveTable::Connect(context_))
        .Swap({{kLocationParameter, file}, {"previous_metadata_location", file_}},
              kLocationParameter, file_, has_locks_);
  }

  [[nodiscard]] std::string metadata_file() const override { return file_; }

 private:
  [[nodiscard]] Result<std::shared_ptr<FileStore>> StoreOf(const std::string& uri) const {
    return FileStore::For(uri, context_.config.settings, context_.stop, StoreAccess::Operator());
  }

  [[nodiscard]] Result<std::string> Write(const std::string& location, int64_t version,
                                          const std::string& metadata) const {
    std::string file =
        fmt::format("{}/metadata/{:05}-{}.metadata.json", location, version, NewUuid());
    TRY(TRY(StoreOf(file))->Put(file, metadata));
    return file;
  }

  const LakeTable::Context& context_;
  std::string file_;
  bool has_locks_ = true;
};

}  // namespace

Result<std::unique_ptr<TableCatalog>> OpenFileCatalog(const LakeTable::Context& context) {
  const std::string location = fmt::format("{}/{}/{}", WarehouseUri(context.config),
                                           context.table->path.database, context.table->path.table);
  auto store =
      TRY(FileStore::For(location, context.config.settings, context.stop, StoreAccess::Operator()));
  return std::make_unique<FileCatalog>(std::move(store), location);
}

Result<std::unique_ptr<TableCatalog>> OpenHiveCatalog(const LakeTable::Context& context) {
  return std::make_unique<HiveCatalog>(context);
}

}  // namespace freshet::iceberg
