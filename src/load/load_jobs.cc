#include "load/load_jobs.h"

#include <boost/scope/scope_exit.hpp>

#include "base/json.h"
#include "base/units.h"
#include "load/loads.h"

namespace freshet {
namespace {

constexpr size_t kLoadsAtOnce = 2;

}  // namespace

LoadJobs::LoadJobs(Loads& loads)
    : loads_(loads),
      records_(loads.records()),
      roster_(loads.backend().supervisor,
              {.prefix = LoadRecords::kPrefix,
               .plural = "load jobs",
               .make = std::bind_front(&LoadJobs::MakeLoad, this),
               .most_at_once = kLoadsAtOnce,
               .tend = std::bind_front(&LoadJobs::FetchRequests, this)}) {}

Status LoadJobs::Open() {
  TRY(roster_.Load());
  Peers& peers = loads_.backend().peers;
  serving_ = peers.Serve(
      RunningLoad::kRequestService,
      [this](std::string_view message, const auto&) { return ExchangeRequest(message); });
  // Only a node on its own leads the markers before it has joined, and then nobody has the requests
  // of the jobs that it ran. They are ended before their labels can expire. One that cannot be is
  // ended when it is run.
  if (!peers.FindLed(kMarkerBucket)) return {};
  for (const job::Roster::Handle& job : roster_.All())
    std::ignore = static_cast<RunningLoad&>(*job).Abort(LoadWasInterrupted());
  return {};
}

void LoadJobs::Start() { roster_.Start(); }

Result<job::Roster::Handle> LoadJobs::MakeLoad(const std::string& stored,
                                               const job::Roster::Handle& previous) {
  const LoadRecord record = TRY(LoadRecord::Decode(stored));
  if (previous && !record.ended()) {
    static_cast<RunningLoad&>(*previous).MoveTo(record.server);
    return previous;
  }
  auto load = std::make_shared<RunningLoad>(loads_, record);
  const MutexLock lock(mutex_);
  if (submissions_.contains(record.id) && !record.ended()) load->Hold(submissions_.at(record.id));
  return load;
}

std::shared_ptr<RunningLoad> LoadJobs::Find(int64_t id) {
  return std::static_pointer_cast<RunningLoad>(roster_.Find(fmt::to_string(id)));
}

void LoadJobs::FetchRequests(const std::stop_token& stop) {
  if (!records_.AnyUnfinished()) return;
  for (const job::Roster::Handle& job : roster_.All()) {
    if (job->description().wanted != job::State::kRunning) continue;
    if (stop.stop_requested() || !static_cast<RunningLoad&>(*job).FetchRequest()) return;
  }
}

Result<std::string> LoadJobs::ExchangeRequest(std::string_view message) {
  const size_t blank = message.find(' ');
  const int64_t id = TRY(ParseInteger(message.substr(0, blank), 0, INT64_MAX));
  // The other node may have heard of a job before the one that is submitting it has.
  std::shared_ptr<const JobRequest> request;
  if (const MutexLock lock(mutex_); submissions_.contains(id)) request = submissions_.at(id);
  const auto load = Find(id);
  if (const std::string_view given = message.substr(blank + 1); !given.empty()) {
    if (load && load->description().wanted == job::State::kRunning)
      load->Hold(std::make_shared<JobRequest>(JobRequest::Decode(given)));
    return "";
  }
  if (!request && load) request = load->request();
  return request && !request->local ? request->Encode() : "";
}

Status LoadJobs::Submit(LoadStatement statement) {
  const Backend& backend = loads_.backend();
  const LoadJob load = TRY(ParseLoad(backend, statement));
  std::optional<Labels::Use> earlier;
  // That only checks the label. From here on the job's record keeps it.
  const int64_t id = TRY(loads_.labels().Begin(load.data.front().table->path, load.label, earlier))
                         ->transaction()
                         .id();
  const LoadOptions& limits = load.data.front().options;
  const ServerId self = backend.peers.self();
  LoadRecord record{.id = id,
                    .database = load.database,
                    .label = load.label,
                    .comment = load.comment,
                    .limits = fmt::format("timeout(s):{}; max_filter_ratio:{}",
                                          limits.timeout.count() / 1000, limits.max_filter_ratio),
                    .created = MillisOf(backend.storage.clock.Now()),
                    .server = load.local ? self
                                         : backend.supervisor.OwnerOf(
                                               roster_.stored().KeyOf(fmt::to_string(id)))};
  JobRequest request{.statement = std::move(statement), .local = load.local};
  for (const LoadJob::Data& data : load.data) {
    record.tables.push_back(data.table->path.table);
    request.tables.push_back(std::to_underlying(data.table->id));
  }
  const std::string offer = fmt::format("{} {}", id, request.Encode());

  {
    const MutexLock lock(mutex_);
    submissions_[id] = std::make_shared<JobRequest>(std::move(request));
  }
  const boost::scope::scope_exit submitted([&] {
    const MutexLock lock(mutex_);
    submissions_.erase(id);
  });
  TRY(records_.Add(record));
  // Making the job gives it the request.
  Find(id);
  // It then outlives this node. A node that is not reached asks for the request later.
  if (!load.local) backend.peers.AskOthers(RunningLoad::kRequestService, offer);
  return {};
}

Result<bool> LoadJobs::Cancel(int64_t id) {
  const auto load = Find(id);
  if (!load || !TRY(load->Abort({Errc::kCancelled, "user cancel"}))) return false;
  TRY(roster_.Settle(load->description().id));
  return true;
}

std::vector<LoadRecord> LoadJobs::List(const std::string& database) {
  std::vector<LoadRecord> records = records_.List(database);
  std::map<std::string, LoadRecord*> unfinished;
  for (LoadRecord& record : records) {
    if (!record.ended()) unfinished[fmt::to_string(record.id)] = &record;
  }
  std::vector<job::Roster::Handle> jobs = roster_.All();
  std::erase_if(jobs, [&](const auto& job) { return !unfinished.contains(job->description().id); });
  for (const job::Roster::Report& report : roster_.Reports(jobs)) {
    LoadRecord& record = *unfinished.at(report.job->description().id);
    const Result<LoadRecord> progress = LoadRecord::Decode(report.figures);
    if (progress && progress->runs == record.runs) record = *progress;
    if (report.status.state == job::State::kRetrying)
      record.error = report.status.error.value_or({}).message;
  }
  std::ranges::stable_sort(records, {}, &LoadRecord::created);
  return records;
}

}  // namespace freshet
