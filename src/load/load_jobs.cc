#include "load/load_jobs.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "base/json.h"
#include "base/units.h"
#include "load/loader.h"
#include "load/loads.h"

namespace freshet {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobRecord, id, database, label, comment, tables,
                                                state, limits, error, error_url, files, files_read,
                                                loaded, filtered, unselected, created, started,
                                                finished, server)

namespace {

constexpr int kJobVersion = 1;
constexpr auto kPrefix = "load-job/";
constexpr auto kInquiryService = "load job";
constexpr auto kCancelService = "cancel load job";
constexpr size_t kWorkers = 2;
constexpr size_t kMaxQueued = 1000;
constexpr size_t kMaxRecords = 10'000;

std::string KeyOf(int64_t id) { return fmt::format("{}{}", kPrefix, id); }

std::string EncodeJob(const JobRecord& record) { return Versioned(kJobVersion, record); }

Result<JobRecord> DecodeJob(std::string_view stored) {
  return ReadVersioned("a load job's record", kJobVersion, stored,
                       [](const Json& json) -> Result<JobRecord> { return json.get<JobRecord>(); });
}

void Conclude(JobRecord& record, const Status& outcome, int64_t now) {
  const bool committed = outcome || outcome.error().code == Errc::kUnfinished;
  record.state = committed ? "FINISHED" : "CANCELLED";
  if (!committed) {
    const char* kind = record.filtered > 0 ? "ETL_QUALITY_UNSATISFIED" : "LOAD_RUN_FAIL";
    if (outcome.error().code == Errc::kCancelled) kind = "USER_CANCEL";
    if (outcome.error().code == Errc::kTimedOut) kind = "TIMEOUT";
    record.error = fmt::format("type:{}; msg:{}", kind, outcome.error().message);
    record.loaded = 0;
  }
  record.finished = now;
}

// What a file's name adds to its clause.
Result<LoadOptions> OptionsFor(const LoadJob::Data& data, const std::string& path) {
  LoadOptions options = data.options;
  std::string_view name = path;
  for (const auto& [suffix, compression] :
       Properties{{".gz", "gz"}, {".bz2", "bz2"}, {".lz4", "lz4"}, {".zst", "zstd"}}) {
    if (!boost::iends_with(path, suffix)) continue;
    if (options.compression.empty()) options.compression = compression;
    name.remove_suffix(suffix.size());
  }
  if (!data.format_given && boost::iends_with(name, ".parquet"))
    options.format = InputFormat::kParquet;
  if (!data.format_given && (boost::iends_with(name, ".json") || boost::iends_with(name, ".jsonl")))
    options.format = InputFormat::kJson;
  if (data.path_columns.empty()) return options;
  const std::vector<PathColumn> named = TRY(ColumnsOfPath(path));
  for (const std::string& column : data.path_columns) {
    const auto found = std::ranges::find(named, column, &PathColumn::name);
    if (found == named.end())
      return Fail(Errc::kMalformed, "the path has no folder {}=...", column);
    options.path_columns.push_back(*found);
  }
  return options;
}

}  // namespace

LoadJobs::~LoadJobs() {
  serving_.clear();
  loads_.stopping = true;
  workers_.clear();
  queue_.clear();
}

int64_t LoadJobs::Now() const {
  return loads_.node().storage().clock.Now().time_since_epoch().count();
}

Status LoadJobs::Open() {
  Node& node = loads_.node();
  following_ =
      TRY(node.storage().shared->Follow(kPrefix, std::bind_front(&LoadJobs::Absorb, this)));
  serving_ = {node.peers().Serve(kInquiryService,
                                 [this](std::string_view id, const auto&) -> Result<std::string> {
                                   return FindRunning(TRY(ParseInteger(id, 0, INT64_MAX)))
                                       .transform(EncodeJob)
                                       .value_or("");
                                 }),
              node.peers().Serve(
                  kCancelService, [this](std::string_view id, const auto&) -> Result<std::string> {
                    return CancelOwn(TRY(ParseInteger(id, 0, INT64_MAX))) ? "cancelled" : "";
                  })};
  // Those that ran here have ended. Their labels may be used again, and would then no longer tell.
  // That needs the markers, which in a cluster may have no leader yet.
  if (!node.peers().FindLed(kMarkerBucket)) return {};
  for (const JobRecord& job : auto(stored_) | std::views::values) {
    if (job.finished == 0) Inquire(job);
  }
  return {};
}

Status LoadJobs::Absorb(std::span<const MetaStore::Change> changes) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, stored] : changes) {
    const int64_t id =
        TRY(ParseInteger(key.substr(std::string_view(kPrefix).size()), 0, INT64_MAX));
    stored_.erase(id);
    if (stored) stored_[id] = TRY(DecodeJob(*stored));
  }
  return {};
}

Status LoadJobs::Store(const JobRecord& record) {
  const int64_t oldest = Now() - loads_.node().storage().settings.label_retention.count();
  return loads_.node().storage().shared->Update([&](SharedStore::Changes& changes) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, old] : stored_) {
      if (old.finished != 0 && id != record.id &&
          (old.finished < oldest || stored_.size() - changes.size() > kMaxRecords))
        changes.push_back({KeyOf(id)});
    }
    // Another node may have taken its server for dead.
    const auto had = stored_.find(record.id);
    if (had == stored_.end() || had->second.finished == 0 || running_.contains(record.id))
      changes.emplace_back(KeyOf(record.id), EncodeJob(record));
    return Status();
  });
}

Status LoadJobs::Submit(LoadJob job) {
  std::optional<Labels::Use> earlier;
  auto claim = TRY(loads_.labels().Begin(job.data.front().table->path, job.label, earlier));
  const LoadOptions& limits = job.data.front().options;
  JobRecord record{.id = claim->transaction().id(),
                   .database = job.database,
                   .label = job.label,
                   .comment = job.comment,
                   .limits = fmt::format("timeout(s):{}; max_filter_ratio:{}",
                                         limits.timeout.count() / 1000, limits.max_filter_ratio),
                   .created = Now(),
                   .server = loads_.node().storage().settings.server_id};
  for (const LoadJob::Data& data : job.data) record.tables.push_back(data.table->path.table);
  std::unique_lock lock(mutex_);
  if (queue_.size() >= kMaxQueued)
    return Fail(Errc::kBusy, "{} loads are waiting already", kMaxQueued);
  running_[record.id] = record;
  lock.unlock();
  const Status stored = Store(record);
  lock.lock();
  if (!stored) return running_.erase(record.id), stored;
  queue_.emplace_back(std::move(job), std::move(claim));
  if (workers_.size() < kWorkers)
    workers_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  changed_.notify_one();
  return {};
}

bool LoadJobs::CancelOwn(int64_t id) {
  if (!loads_.labels().Stop(id)) return false;
  End(id, Fail(Errc::kCancelled, "user cancel"));
  return true;
}

bool LoadJobs::Cancel(int64_t id) {
  if (CancelOwn(id)) return true;
  return std::ranges::contains(
      loads_.node().peers().AskOthers(kCancelService, fmt::to_string(id)) | std::views::values,
      "cancelled");
}

std::optional<JobRecord> LoadJobs::FindRunning(int64_t id) {
  const std::scoped_lock lock(mutex_);
  return running_.contains(id) ? std::optional(running_.at(id)) : std::nullopt;
}

JobRecord LoadJobs::Inquire(JobRecord job) {
  if (std::optional<JobRecord> own = FindRunning(job.id)) return *std::move(own);
  if (Peers& peers = loads_.node().peers(); peers.IsMember(job.server)) {
    const Result<std::string> answer =
        peers.Ask(job.server, kInquiryService, fmt::to_string(job.id), {});
    if (answer != "") return answer.and_then(DecodeJob).value_or(job);
  }
  const auto use = loads_.labels().FindLabel(job.database, job.label);
  if (!use && use.error().code == Errc::kBusy) return job;
  const bool committed = use && *use && (*use)->transaction == job.id;
  Conclude(
      job,
      committed ? Status() : Fail(Errc::kBusy, "the server stopped before the load was committed"),
      Now());
  // If it fails, the outcome is found again. It may also have ended by itself just now.
  const bool stored = Store(job).has_value();
  const std::scoped_lock lock(mutex_);
  return stored && stored_.contains(job.id) ? stored_.at(job.id) : job;
}

std::vector<JobRecord> LoadJobs::List(const std::string& database) {
  std::unique_lock lock(mutex_);
  std::vector<JobRecord> jobs(std::from_range, stored_ | std::views::values |
                                                   std::views::filter([&](const JobRecord& record) {
                                                     return record.database == database;
                                                   }));
  lock.unlock();
  for (JobRecord& job : jobs) {
    if (job.finished == 0) job = Inquire(job);
  }
  std::ranges::stable_sort(jobs, {}, &JobRecord::created);
  return jobs;
}

void LoadJobs::Update(int64_t id, const std::function<void(JobRecord&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = running_.find(id); found != running_.end() && found->second.finished == 0)
    change(found->second);
}

void LoadJobs::End(int64_t id, const Status& outcome) {
  std::optional<JobRecord> ended;
  Update(id, [&](JobRecord& record) {
    Conclude(record, outcome, Now());
    loads_.counts.Add(outcome, record.loaded);
    ended = record;
  });
  // If it fails, the outcome is found from the label after a restart.
  if (!ended || !Store(*ended)) return;
  const std::scoped_lock lock(mutex_);
  running_.erase(id);
}

void LoadJobs::Work(const std::stop_token& stop) {
  for (std::unique_lock lock(mutex_);
       changed_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested();
       lock.lock()) {
    Queued queued = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const int64_t id = queued.claim->transaction().id();
    const Status outcome = Run(queued);
    // Whoever sees that it has failed can use its label again.
    queued.claim.reset();
    End(id, outcome);
  }
}

Status LoadJobs::Run(Queued& queued) {
  auto& [job, claim] = queued;
  const int64_t id = claim->transaction().id();
  Loader loader(loads_, claim->transaction(), job.data.front().options, claim->stop());
  TRY(loader.CheckQuality());
  Update(id, [&](JobRecord& record) {
    record.state = "LOADING";
    record.started = Now();
  });
  std::vector<std::pair<const LoadJob::Data*, std::string>> files;
  for (const LoadJob::Data& data : job.data) {
    for (const std::string& pattern : data.patterns) {
      for (std::string& path : TRY(job.source->Find(pattern, claim->stop())))
        files.emplace_back(&data, std::move(path));
    }
  }
  for (const auto& [data, path] : files) {
    const Status added =
        OptionsFor(*data, path).and_then([&](const LoadOptions& options) -> Status {
          return loader.Add(data->table, options, TRY(job.source->Open(path)), path);
        });
    if (!added) return Fail(added.error().code, "{}: {}", path, added.error().message);
    Update(id, [&](JobRecord& record) {
      record.files = std::ssize(files);
      ++record.files_read;
      record.loaded = loader.counts().loaded();
      record.filtered = loader.counts().filtered;
      record.unselected = loader.counts().unselected;
    });
  }
  Update(id, [&, url = loader.PublishErrors(loads_.host())](JobRecord& record) {
    record.error_url = url;
  });
  TRY(loader.CheckQuality());
  return ExplainCommit(claim->Commit(true));
}

}  // namespace freshet
