#include "backup/image_check.h"

#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <ranges>

#include "backup/check.h"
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

Result<CheckReport> CheckImage(Node& node, Image& image, const Manifest& earlier) {
  Disk& disk = node.storage().disk;
  rocksdb::Env& env = node.storage().keys->env();
  const std::string root = image.folder() + "/";
  // With a meta store, the image is a data folder like the one that a restore makes.
  TRY(WriteMetaStore(env, root + "meta", image.meta()));

  // For each file of the image or of the earlier backup, whether it is the same in both.
  std::map<std::string, bool> unchanged;
  for (const std::string& path : earlier.files | std::views::keys) unchanged[root + path] = false;
  for (const auto& [path, bytes, stamp] : image.files())
    unchanged[root + path] = earlier.files.contains(path) && earlier.files.at(path).stamp == stamp;
  const auto known = [&](const std::string& prefix) {
    const std::ranges::subrange files(unchanged.lower_bound(prefix),
                                      unchanged.lower_bound(prefix + '\xff'));
    return !files.empty() && std::ranges::all_of(files | std::views::values, std::identity());
  };

  CheckReport report = TRY(CheckFolder(image.folder(), disk, env, known));
  for (const Image::Entry& entry : image.files()) {
    if (!entry.path.starts_with("staged/")) continue;
    if (const Status sound = CheckStaged(disk, root + entry.path); !sound)
      report.problems.push_back(sound.error().message);
  }
  return report;
}

Status RepairRowsets(Node& node, StorageId id) {
  const std::optional<BucketId> bucket = node.buckets().Identify(id);
  if (!bucket) return {};
  // The node learns of the damage by reading its own files.
  const auto graph = node.rowsets().Of(id);
  for (const auto& rowset : graph->all()) std::ignore = rowset->Verify();
  return node.rowset_builder().Repair(*TRY(node.buckets().FindAny(*bucket)));
}

}  // namespace

Result<std::unique_ptr<Image>> TakeCheckedImage(Node& node, const std::string& scratch,
                                                const Manifest& earlier) {
  const auto refusal = [](std::string_view why) {
    return Fail(Errc::kDamaged, "no backup is taken of damaged data: {}", why);
  };
  for (bool repaired = false;; repaired = true) {
    std::unique_ptr<Image> image = TRY(Image::Take(node, scratch));
    const CheckReport report = TRY(CheckImage(node, *image, earlier));
    if (report.problems.empty()) return image;
    if (repaired || report.with_damaged_rowsets.empty())
      return refusal(boost::replace_all_copy(report.problems.front(), image->folder(),
                                             node.storage().settings.data_dir));
    for (const StorageId id : report.with_damaged_rowsets) {
      if (const Status done = RepairRowsets(node, id); !done) return refusal(done.error().message);
    }
  }
}

}  // namespace freshet::backup
