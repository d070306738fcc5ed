#include "job/monitor.h"

#include "base/json.h"

namespace freshet::job {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Notice, text, count)

namespace {

constexpr int kStatusVersion = 1;
constexpr size_t kMaxNotices = 200;
// With these, a status is far below the size that etcd takes.
constexpr size_t kMaxNoticeBytes = 2000;
constexpr size_t kMaxErrorBytes = 20'000;
constexpr std::chrono::seconds kMinorChangeInterval{30};

}  // namespace

std::string EncodeStatus(const JobStatus& status) {
  Json json{{"state", status.state}, {"notices", status.notices}};
  if (status.next_attempt) json["next_attempt"] = MillisOf(*status.next_attempt);
  if (status.error)
    json["error"] = {{"message", status.error->message}, {"time", MillisOf(status.error->time)}};
  if (status.server) json["server"] = *status.server;
  return Versioned(kStatusVersion, std::move(json));
}

Result<JobStatus> DecodeStatus(std::string_view encoded) {
  return ReadVersioned(
      "a job's status", kStatusVersion, encoded, [](const Json& json) -> Result<JobStatus> {
        JobStatus status{.state = json.at("state"), .notices = json.at("notices")};
        if (json.contains("next_attempt")) status.next_attempt = TimeOf(json["next_attempt"]);
        if (json.contains("error"))
          status.error = {json["error"].at("message"), TimeOf(json["error"].at("time"))};
        if (json.contains("server")) status.server = json["server"].get<ServerId>();
        return status;
      });
}

JobStatus Monitor::Get() const {
  const MutexLock lock(mutex_);
  return status_;
}

bool Monitor::running() const {
  const MutexLock lock(mutex_);
  return running_;
}

void Monitor::Begin(ServerId server) {
  const MutexLock lock(mutex_);
  running_ = true;
  status_.state = State::kStarting;
  status_.server = server;
}

void Monitor::SetState(State state, std::optional<Timestamp> next_attempt) {
  const MutexLock lock(mutex_);
  status_.state = state;
  status_.next_attempt = next_attempt;
}

void Monitor::End(State state) {
  const MutexLock lock(mutex_);
  running_ = false;
  status_.state = state;
  status_.next_attempt.reset();
  if (unsaved_ != Change::kNone) Note(Change::kMajor);
}

bool Monitor::NoteError(BackgroundError error) {
  error.message.resize(std::min(error.message.size(), kMaxErrorBytes));
  const MutexLock lock(mutex_);
  const bool repeated = status_.error && status_.error->message == error.message;
  if (!repeated) Note(status_.error ? Change::kMinor : Change::kMajor);
  status_.error = std::move(error);
  return !repeated;
}

void Monitor::ClearError() {
  const MutexLock lock(mutex_);
  if (std::exchange(status_.error, std::nullopt)) Note(Change::kMajor);
}

Notice* Monitor::FindNotice(const std::string& text) {
  const auto found = std::ranges::find(
      status_.notices, std::string_view(text).substr(0, kMaxNoticeBytes), &Notice::text);
  return found == status_.notices.end() ? nullptr : &*found;
}

void Monitor::Append(Notice notice) {
  if (status_.notices.size() >= kMaxNotices) status_.notices.erase(status_.notices.begin());
  status_.notices.push_back(std::move(notice));
}

bool Monitor::AddNotice(const std::string& text) {
  const MutexLock lock(mutex_);
  if (Notice* known = FindNotice(text)) {
    ++known->count;
    Note(Change::kMinor);
    return false;
  }
  Append({text.substr(0, kMaxNoticeBytes), 1});
  Note(Change::kMajor);
  return true;
}

std::optional<JobStatus> Monitor::TakeUnsaved(bool at_once) {
  const MutexLock lock(mutex_);
  if (unsaved_ == Change::kNone) return std::nullopt;
  const auto now = std::chrono::steady_clock::now();
  if (unsaved_ == Change::kMinor && !at_once && now < taken_ + kMinorChangeInterval)
    return std::nullopt;
  unsaved_ = Change::kNone;
  taken_ = now;
  return status_;
}

void Monitor::MarkUnsaved() {
  const MutexLock lock(mutex_);
  Note(Change::kMajor);
}

void Monitor::Restore(JobStatus stored) {
  const MutexLock lock(mutex_);
  if (running_) {
    for (Notice& notice : stored.notices) {
      if (FindNotice(notice.text) == nullptr) Append(std::move(notice));
    }
    Note(Change::kMinor);
    return;
  }
  status_.error = std::move(stored.error);
  status_.notices = std::move(stored.notices);
  status_.server = stored.server;
  unsaved_ = Change::kNone;
}

}  // namespace freshet::job
