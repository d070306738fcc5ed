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
      records_(loads.node().storage()),
      roster_(loads.node().supervisor(), {.prefix = LoadRecords::kPrefix,
                                          .plural = "load jobs",
                                          .make = std::bind_front(&LoadJobs::MakeLoad, this),
                                          .most_at_once = kLoadsAtOnce}) {}

Status LoadJobs::Open() {
  TRY(records_.Load());
  TRY(roster_.Load());
  Peers& peers = loads_.node().peers();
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
  auto load = std::make_shared<RunningLoad>(loads_, records_, record);
  const std::scoped_lock lock(mutex_);
  if (auto submitted = submissions_.extract(record.id); submitted && !record.ended())
    load->Hold(std::move(submitted.mapped().request), std::move(submitted.mapped().label));
  return load;
}

std::shared_ptr<RunningLoad> LoadJobs::Find(int64_t id) {
  return std::static_pointer_cast<RunningLoad>(roster_.Find(fmt::to_string(id)));
}

Result<std::string> LoadJobs::ExchangeRequest(std::string_view message) {
  const size_t blank = message.find(' ');
  const auto load = Find(TRY(ParseInteger(message.substr(0, blank), 0, INT64_MAX)));
  if (!load || load->description().wanted != job::State::kRunning) return "";
  if (const std::string_view given = message.substr(blank + 1); !given.empty()) {
    load->Hold(std::make_shared<LoadRequest>(LoadRequest::Decode(given)), nullptr);
    return "";
  }
  const std::shared_ptr<const LoadRequest> request = load->request();
  return request && !request->local ? request->Encode() : "";
}

Status LoadJobs::Submit(LoadStatement statement) {
  Node& node = loads_.node();
  const LoadJob load = TRY(ParseLoad(node, statement));
  std::optional<Labels::Use> earlier;
  auto label = TRY(loads_.labels().Begin(load.data.front().table->path, load.label, earlier));
  const int64_t id = label->transaction().id();
  const LoadOptions& limits = load.data.front().options;
  const ServerId self = node.peers().self();
  LoadRecord record{
      .id = id,
      .database = load.database,
      .label = load.label,
      .comment = load.comment,
      .limits = fmt::format("timeout(s):{}; max_filter_ratio:{}", limits.timeout.count() / 1000,
                            limits.max_filter_ratio),
      .created = MillisOf(node.storage().clock.Now()),
      .server = load.local ? self
                           : node.supervisor().OwnerOf(roster_.stored().KeyOf(fmt::to_string(id)))};
  LoadRequest request{.statement = std::move(statement), .local = load.local};
  for (const LoadJob::Data& data : load.data) {
    record.tables.push_back(data.table->path.table);
    request.tables.push_back(std::to_underlying(data.table->id));
  }
  if (record.server != self) label.reset();

  {
    const std::scoped_lock lock(mutex_);
    submissions_[id] = {std::make_shared<LoadRequest>(std::move(request)), std::move(label)};
  }
  const boost::scope::scope_exit submitted([&] {
    const std::scoped_lock lock(mutex_);
    submissions_.erase(id);
  });
  TRY(records_.Add(record));
  // It then outlives this node. A node that is not reached asks for the request when it needs it.
  if (const auto running = Find(id); running && running->request())
    std::ignore = running->ShareRequest();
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
  std::vector<job::Roster::Handle> begun;
  for (const LoadRecord& record : records) {
    if (auto load = !record.ended() && record.runs > 0 ? Find(record.id) : nullptr)
      begun.push_back(std::move(load));
  }
  for (const job::Roster::Report& report : roster_.Reports(begun)) {
    const Result<LoadRecord> progress = LoadRecord::Decode(report.figures);
    if (!progress) continue;
    const auto record = std::ranges::find(records, progress->id, &LoadRecord::id);
    if (progress->runs == record->runs) *record = *progress;
  }
  std::ranges::stable_sort(records, {}, &LoadRecord::created);
  return records;
}

}  // namespace freshet
