#include "catalog/job_crashes.h"

#include <spdlog/spdlog.h>

#include <bit>
#include <cstring>

#include "catalog/stored_value.h"

namespace freshet {
namespace {

constexpr uint32_t kCrashesVersion = 1;
constexpr std::string_view kCrashPrefix = "crash/";
constexpr size_t kCrashesToFail = 2;

std::string KeyOfCrashes(std::string_view job) { return fmt::format("{}{}", kCrashPrefix, job); }

}  // namespace

JobCrashes::~JobCrashes() {
  if (note_file_) WriteCrashNotesTo(-1);
}

Status JobCrashes::Load() {
  following_ =
      TRY(store_.Follow(std::string(kCrashPrefix), std::bind_front(&JobCrashes::Absorb, this)));
  return {};
}

Status JobCrashes::Absorb(std::span<const MetaStore::Change> changes) {
  const MutexLock lock(mutex_);
  for (const MetaStore::Change& change : changes) {
    const std::string job = change.key.substr(kCrashPrefix.size());
    crashes_.erase(job);
    if (!change.value) continue;
    TRY(ReadValue("the record of a job's crashes", kCrashesVersion, *change.value,
                  [&](ByteReader& in) {
                    mutex_.AssumeHeld();
                    while (in.ok() && !in.rest().empty()) crashes_[job].push_back(in.Get<Crash>());
                  }));
  }
  return {};
}

Status JobCrashes::Count(const CrashNote& note, int32_t server) {
  if (note.version == 0 && empty()) return {};
  const auto plan = [&](SharedStore::Changes& changes) -> Status {
    const MutexLock lock(mutex_);
    if (note.version == 0) {
      for (const auto& [job, crashes] : crashes_) {
        if (crashes.size() < kCrashesToFail && crashes.back().server == server)
          changes.push_back({KeyOfCrashes(job)});
      }
      return {};
    }
    const Crash latest{server, note.signal, note.millis};
    std::string value = NewValue(kCrashesVersion);
    if (const auto earlier = crashes_.find(note.job.data()); earlier != crashes_.end()) {
      // A start that was cut short may have counted this crash already.
      if (std::ranges::contains(earlier->second, latest)) return {};
      for (const Crash& crash : earlier->second) Put<Crash>(value, crash);
    }
    Put<Crash>(value, latest);
    changes.emplace_back(KeyOfCrashes(note.job.data()), std::move(value));
    return {};
  };
  // A node of a cluster has not joined the others yet.
  return store_.Update(plan, SharedStore::Reach::kThisNode);
}

Status JobCrashes::Watch(Disk& disk, const std::string& data_dir, int32_t server) {
  const std::string path = data_dir + "/crash";
  note_file_ = TRY(disk.Open(path, OpenMode::kCreate));
  std::array<char, sizeof(CrashNote)> bytes{};
  TRY(note_file_->Read(0, bytes));
  auto note = std::bit_cast<CrashNote>(bytes);
  note.job.back() = '\0';
  TRY(CheckFormatVersion(path, note.version, CrashNote::kVersion));
  if (note.version > 0)
    spdlog::error("the last run ended with signal {}, in the job {:?}", note.signal,
                  std::string_view(note.job.data()));
  WriteCrashNotesTo(note_file_->descriptor());
  TRY(Count(note, server));
  // The zeros also reserve the note's room, for a crash on a full disk.
  TRY(note_file_->Write(0, {std::string(sizeof(CrashNote), '\0')}));
  TRY(note_file_->Sync());
  return disk.SyncDirectory(data_dir);
}

Status JobCrashes::Check(const std::string& job, std::string_view remedy) const {
  const MutexLock lock(mutex_);
  const auto found = crashes_.find(job);
  if (found == crashes_.end() || found->second.size() < kCrashesToFail) return {};
  const Crash& last = found->second.back();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the names of known signals are constants.
  const char* name = strsignal(last.signal);
  return Fail(Errc::kUnsupported,
              "it has crashed a server {} times, last server {} with signal {} ({}), and so is not "
              "started; {} tries it again",
              found->second.size(), last.server, last.signal, name, remedy);
}

bool JobCrashes::empty() const {
  const MutexLock lock(mutex_);
  return crashes_.empty();
}

Status JobCrashes::Forget(const std::string& job) {
  if (const MutexLock lock(mutex_); !crashes_.contains(job)) return {};
  return store_.Commit({{KeyOfCrashes(job)}});
}

}  // namespace freshet
