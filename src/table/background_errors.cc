#include "table/background_errors.h"

#include <spdlog/spdlog.h>

namespace freshet {

void BackgroundErrors::Report(const std::string& work, const Status& status,
                              std::optional<TableId> table) {
  const MutexLock lock(mutex_);
  if (status) {
    entries_.erase(work);
    return;
  }
  const std::string& error = status.error().message;
  const Entry entry{{error, storage_.clock.Now()}, table};
  if (std::exchange(entries_[work], entry).last_error.message != error)
    spdlog::warn("{} failed and will be tried again: {}", work, error);
}

std::map<std::string, BackgroundError> BackgroundErrors::All() {
  const MutexLock lock(mutex_);
  std::erase_if(entries_, [&](const auto& each) {
    return each.second.table && !storage_.catalog->GetTable(*each.second.table);
  });
  std::map<std::string, BackgroundError> all;
  for (const auto& [work, entry] : entries_) all[work] = entry.last_error;
  return all;
}

}  // namespace freshet
