#include "backup/prune_notice.h"

#include <map>

#include "base/background.h"
#include "base/random.h"

namespace freshet::backup {
namespace {

using std::chrono::steady_clock;

constexpr Millis kNoticeRenewal{2000};
constexpr Millis kLongestPrunePause{20'000};
constexpr Millis kNoticeLifetime{30'000};

}  // namespace

PruneNotice::PruneNotice(FileStore& store, const std::string& location)
    : store_(store), path_(fmt::format("{}/pruning/{}", location, RandomHex())) {}

PruneNotice::~PruneNotice() { std::ignore = store_.Remove(path_); }

Status PruneNotice::Renew() {
  const auto now = steady_clock::now();
  if (renewed_ && now - *renewed_ < kNoticeRenewal) return {};
  TRY(store_.Put(path_, ""));
  if (steady_clock::now() - renewed_.value_or(now) > kLongestPrunePause)
    return Fail(Errc::kTimedOut, "the removal of old backups has stalled; the next one goes on");
  renewed_ = now;
  return {};
}

Status PruneNotice::AwaitNone(FileStore& store, const std::string& location) {
  // The store's clock may differ from this machine's, so a notice's time only shows a renewal.
  std::map<std::pair<std::string, Timestamp>, steady_clock::time_point> first_seen;
  for (const std::string folder = location + "/pruning";; Sleep(Millis(200), {})) {
    const auto notices = TRY(store.List(folder, FileStore::Depth::kFolder, ""));
    if (notices.empty()) return {};
    const auto now = steady_clock::now();
    for (const FileStore::Entry& notice : notices) {
      const auto seen = first_seen.try_emplace({notice.name, notice.modified}, now).first;
      if (now - seen->second > kNoticeLifetime) TRY(store.Remove(folder + "/" + notice.name));
    }
  }
}

}  // namespace freshet::backup
