#include "load/error_logs.h"

#include "base/random.h"

namespace freshet {
namespace {

constexpr size_t kMaxLogs = 500;
constexpr auto kRetention = std::chrono::hours(48);

std::string Stamp(Timestamp time) {
  return fmt::format("{:012x}", time.time_since_epoch().count());
}

}  // namespace

Result<std::string> ErrorLogs::Add(std::string_view text) {
  Disk& disk = storage_.disk;
  const Timestamp now = storage_.clock.Now();
  const MutexLock lock(mutex_);
  TRY(disk.CreateDirectories(folder_));
  const std::vector<std::string> names = TRY(disk.List(folder_));
  for (size_t i = 0;
       i < names.size() && (names.size() - i >= kMaxLogs || names[i] < Stamp(now - kRetention));
       ++i)
    TRY(disk.Remove(folder_ + "/" + names[i]));
  std::string name = Stamp(now) + RandomHex();
  TRY(TRY(disk.Open(folder_ + "/" + name, OpenMode::kCreate))->Write(0, {text}));
  return name;
}

Result<std::string> ErrorLogs::Read(const std::string& name) const {
  const bool plain = !name.empty() && name.size() < 100 &&
                     name.find_first_not_of("0123456789abcdef") == std::string::npos;
  const auto file =
      storage_.disk.Open(folder_ + "/" + (plain ? name : "none"), OpenMode::kExisting);
  if (!file)
    return Fail(Errc::kFileMissing,
                "there is no such error log; the last {} are kept, for {} hours", kMaxLogs,
                kRetention.count());
  std::string text(TRY((*file)->Size()), '\0');
  text.resize(TRY((*file)->Read(0, text)));
  return text;
}

}  // namespace freshet
