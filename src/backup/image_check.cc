#include "backup/image_check.h"

#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <ranges>

#include "backup/check.h"
#include "backup/meta_file.h"
#include "log/checked_record.h"

namespace freshet::backup {
namespace {

// The file of a prepared transaction is complete, and is a run of checked records.
Status CheckStaged(Disk& disk, const std::string& path) {
  const auto file = TRY(disk.Open(path, OpenMode::kReadOnly));
  std::string record;
  for (uint64_t position = 0, size = TRY(file->Size()); position < size;
       position += record.size()) {
    std::array<char, kCheckedPrefixSize> prefix{};
    TRY(file->Read(position, prefix));
    record.resize(std::min(CheckedSize(prefix.data()), size - position));
    TRY(file->Read(position, record));
    if (ByteReader in(record); TakeChecked(in).empty())
      return Fail(Errc::kDamaged, "{} is damaged at byte {}", path, position);
  }
  return {};
}

Result<CheckReport> FindProblems(const Context& context, const NodeImage& image,
                                 const Manifest& earlier) {
  Disk& disk = context.store.storage().disk;
  rocksdb::Env& env = context.store.storage().keys->env();
  const std::string root = image.folder() + "/";
  // With a meta store, the image is a data folder like the one that a restore makes.
  const Share& share = image.share();
  MetaStore::Entries meta = share.shared;
  meta.append_range(share.own);
  TRY(WriteMetaStore(env, root + "meta", std::move(meta)));

  // For each file of the image or of the earlier backup, whether it is the same in both.
  std::map<std::string, bool> unchanged;
  for (const std::string& path : earlier.files | std::views::keys) unchanged[root + path] = false;
  for (const auto& [path, bytes, stamp] : share.files)
    unchanged[root + path] = earlier.files.contains(path) && earlier.files.at(path).stamp == stamp;
  const auto known = [&](const std::string& prefix) {
    const std::ranges::subrange files(unchanged.lower_bound(prefix),
                                      unchanged.lower_bound(prefix + '\xff'));
    return !files.empty() && std::ranges::all_of(files | std::views::values, std::identity());
  };

  CheckReport report = TRY(CheckFolder(image.folder(), disk, env, known));
  for (const ImageFile& entry : share.files) {
    if (!entry.path.starts_with("staged/")) continue;
    if (const Status sound = CheckStaged(disk, root + entry.path); !sound)
      report.problems.push_back(sound.error().message);
  }
  return report;
}

Status RepairRowsets(const Context& context, StorageId id) {
  const std::optional<BucketId> bucket = context.store.buckets().Identify(id);
  if (!bucket) return {};
  // The node learns of the damage by reading its own files.
  const auto graph = context.store.rowsets().Of(id);
  for (const auto& rowset : graph->all()) std::ignore = rowset->Verify();
  return context.store.rowset_builder().Repair(*TRY(context.store.buckets().FindAny(*bucket)));
}

}  // namespace

Result<std::optional<std::string>> CheckImage(const Context& context, const NodeImage& image,
                                              const Manifest& earlier) {
  const CheckReport report = TRY(FindProblems(context, image, earlier));
  if (report.problems.empty()) return std::nullopt;
  const Settings& settings = context.store.storage().settings;
  const std::string where = context.peers.topology().Members().size() > 1
                                ? fmt::format("on server {}, ", settings.server_id)
                                : "";
  const auto describe = [&](const std::string& problem) {
    return where + boost::replace_all_copy(problem, image.folder(), settings.data_dir);
  };
  if (report.with_damaged_rowsets.empty())
    return Fail(Errc::kDamaged, "{}", describe(report.problems.front()));
  for (const StorageId id : report.with_damaged_rowsets) {
    if (const Status done = RepairRowsets(context, id); !done)
      return Fail(Errc::kDamaged, "{}", describe(done.error().message));
  }
  return describe(report.problems.front());
}

}  // namespace freshet::backup
