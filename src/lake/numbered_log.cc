#include "lake/numbered_log.h"

#include <charconv>

namespace freshet {

std::string NumberedLog::PathOf(int64_t number) const {
  return fmt::format("{}/{}{:0{}}{}", naming_.folder, naming_.prefix, number, naming_.digits,
                     naming_.suffix);
}

std::optional<int64_t> NumberedLog::NumberOf(std::string_view name) const {
  if (!name.starts_with(naming_.prefix)) return std::nullopt;
  int64_t number = 0;
  std::from_chars(name.begin() + naming_.prefix.size(), name.end(), number);
  return BaseName(PathOf(number)) == name ? std::optional(number) : std::nullopt;
}

Result<std::map<int64_t, Timestamp>> NumberedLog::List() {
  std::map<int64_t, Timestamp> entries;
  for (const FileStore::Entry& file :
       TRY(store_.List(naming_.folder, FileStore::Depth::kFolder, ""))) {
    if (const auto number = NumberOf(file.name)) entries[*number] = file.modified;
  }
  return entries;
}

Result<bool> NumberedLog::HasLast() {
  return last_ && TRY(store_.Find(PathOf(last_->number))) == last_->bytes;
}

Result<bool> NumberedLog::Step() {
  std::optional<std::string> bytes = TRY(store_.Find(PathOf(last_->number + 1)));
  if (!bytes) return false;
  last_ = {last_->number + 1, *std::move(bytes)};
  return true;
}

Status NumberedLog::Seek(int64_t number) {
  last_.reset();
  std::string bytes = TRY(store_.Read(PathOf(number)));
  last_ = {number, std::move(bytes)};
  return {};
}

Status NumberedLog::Refresh() {
  constexpr int kMaxSteps = 8;
  if (TRY(HasLast())) {
    for (int step = 0; step < kMaxSteps; ++step) {
      if (!TRY(Step())) return {};
    }
  }
  last_.reset();
  const auto entries = TRY(List());
  return entries.empty() ? Status() : Seek(entries.rbegin()->first);
}

Result<bool> NumberedLog::Append(std::string bytes) {
  // A writer that has slept while the log was trimmed, or made anew, would find the next name free.
  // The parent tells, and it is looked at on both sides of the write.
  if (last_ && !TRY(HasLast())) return false;
  const int64_t number = last_ ? last_->number + 1 : naming_.first;
  if (const Result<bool> made = store_.PutIfAbsent(PathOf(number), bytes); !made.value_or(false)) {
    // It may be only the reply that was lost.
    const std::optional<std::string> found = TRY(store_.Find(PathOf(number)));
    if (found != bytes) return found ? false : made;
  }
  const auto others = last_ ? std::map<int64_t, Timestamp>() : TRY(List());
  if (last_ ? !TRY(HasLast()) : others.size() > 1 && !others.contains(number + 1)) {
    last_.reset();
    return Fail(Errc::kConflict, "{} was written after the table had moved on", PathOf(number));
  }
  last_ = {number, std::move(bytes)};
  return true;
}

Result<std::optional<int64_t>> NumberedLog::Trim(Timestamp before, int64_t kept) {
  std::optional<int64_t> first;
  for (auto entries = TRY(List()); entries.size() > 2; entries.erase(entries.begin())) {
    const int64_t oldest = entries.begin()->first;
    const auto [next, replaced] = *std::next(entries.begin());
    if (next == oldest + 1 && (oldest >= kept || replaced >= before)) break;
    TRY(store_.Remove(PathOf(oldest)));
    first = next;
  }
  return first;
}

}  // namespace freshet
