#include "cdc/pipelines.h"

#include <spdlog/spdlog.h>

#include "base/nearest_name.h"
#include "cdc/run/attempt.h"
#include "cdc/secrets.h"
#include "format/row.h"

namespace freshet::cdc {
namespace {

using DesiredState = Definition::DesiredState;

constexpr size_t kMaxPipelines = 1000;
constexpr uint64_t kBytesEachPipeline = 16 << 20;
constexpr size_t kMaxNameBytes = 200;

// What a position and the rest of a pipeline's progress mean nothing without.
auto Footing(const Spec& spec) {
  return std::tuple(spec.source.Text("type"), spec.database, spec.source.Text("slot.name"),
                    spec.source.Flag("table-id.include-database", false), spec.sink.Text("type"),
                    spec.bounded());
}

auto SlotOf(const Spec& spec) {
  return std::tuple(spec.source.Text("hostname"), spec.source.Number("port", 5432),
                    spec.source.Text("slot.name"));
}

Status CheckName(const std::string& name) {
  const auto control = [](uint8_t byte) { return byte < ' '; };
  if (!name.empty() && name.size() <= kMaxNameBytes && CheckText(name) &&
      std::ranges::none_of(name, control))
    return {};
  return Fail(Errc::kInvalidConfig, "a pipeline's name has 1 to {} bytes of text, on one line",
              kMaxNameBytes);
}

}  // namespace

std::string Describe(std::span<const Finding> findings) {
  std::string text;
  for (const Finding& finding : findings)
    text += fmt::format("{}: {}\n  {}\n", finding.fatal ? "error" : "warning", finding.problem,
                        finding.mend);
  return text;
}

Pipelines::Pipelines(Sql& sql)
    : sql_(sql),
      roster_(sql.backend().supervisor, {.prefix = kDefinitionKeyPrefix,
                                         .plural = "pipelines",
                                         .make = std::bind_front(&Pipelines::MakePipeline, this)}) {
}

Result<std::unique_ptr<Pipelines>> Pipelines::Open(Sql& sql) {
  std::unique_ptr<Pipelines> pipelines(new Pipelines(sql));
  TRY(pipelines->roster_.Load());
  return pipelines;
}

Result<job::Roster::Handle> Pipelines::MakePipeline(const std::string& stored,
                                                    const job::Roster::Handle& previous) {
  Definition definition = TRY(Definition::Decode(stored));
  Spec spec = TRY(definition.Parse());
  return std::make_shared<Pipeline>(sql_, roster_.stored(), std::move(definition), std::move(spec),
                                    static_cast<const Pipeline*>(previous.get()));
}

std::vector<Report> Pipelines::Own() {
  return {std::from_range, roster_.OwnReports(roster_.All()) | std::views::transform(Report::Of)};
}

Result<std::vector<Report>> Pipelines::List(const Identity& who) {
  TRY(Allow(who));
  return std::vector<Report>(std::from_range,
                             roster_.Reports(roster_.All()) | std::views::transform(Report::Of));
}

Report Pipelines::Inspect(const Handle& pipeline) {
  const job::Roster::Handle job = pipeline;
  return Report::Of(roster_.Reports({&job, 1}).front());
}

Status Pipelines::Allow(const Identity& who) const {
  return sql_.backend().access.Check(who, Operation::kAlter, Resource::Cluster());
}

Result<Report> Pipelines::Find(const std::string& name) {
  if (const job::Roster::Handle found = roster_.Find(name))
    return Inspect(std::static_pointer_cast<Pipeline>(found));
  const auto all = roster_.stored().All();
  if (all->empty() || name.size() > kMaxNameBytes)
    return Fail(Errc::kFileMissing, "there is no pipeline {:.200?}", name);
  const std::vector<std::string_view> names(std::from_range, *all | std::views::keys);
  return Fail(Errc::kFileMissing, "there is no pipeline {:?}; did you mean {:?}?", name,
              NearestName(name, names));
}

Status Pipelines::CheckRoom(const std::string& name, const Spec& spec) {
  size_t active = 0;
  size_t others = 0;
  for (const Report& report : TRY(List({.trusted = true}))) {
    const Pipeline& other = *report.pipeline;
    if (other.definition().name == name) continue;
    ++others;
    if (report.active()) ++active;
    if (spec.source.Has("slot.name") && !spec.bounded() && !other.spec().bounded() &&
        SlotOf(other.spec()) == SlotOf(spec))
      return Fail(Errc::kInUse, "pipeline {:?} has the slot {}; choose another slot.name",
                  other.definition().name, spec.source.Text("slot.name"));
  }
  if (others >= kMaxPipelines)
    return Fail(Errc::kTooLarge, "there are {} pipelines, which is the limit", kMaxPipelines);
  if (active < sql_.backend().supervisor.RoomFor(kBytesEachPipeline)) return {};
  return Fail(Errc::kTooLarge, "{} pipelines are the most that can run with this server.memory",
              active);
}

Status Pipelines::RemoveProgress(const Pipeline& pipeline) {
  TRY(sql_.backend().supervisor.Retire(pipeline));
  Transactions& transactions = sql_.backend().transactions;
  return transactions.CommitMarkers(
      TRY(Progress::Load(transactions, pipeline.definition().id)).Removals());
}

Result<Report> Pipelines::Store(Definition definition, DesiredState desired_state) {
  definition.desired_state = desired_state;
  TRY(roster_.Put(definition.name, definition.Encode(), ExpectingPipeline(definition)));
  return Find(definition.name);
}

Result<Report> Pipelines::Submit(Definition definition, Printer attached) {
  TRY(Allow(definition.owner));
  const Spec spec = TRY(definition.Parse());
  if (!spec.name.empty()) definition.name = spec.name;
  TRY(CheckName(definition.name));
  const MutexLock lock(changing_);
  const Report before = Find(definition.name).value_or({});
  const Handle& old = before.pipeline;
  if (before.active())
    return Fail(Errc::kInUse, "pipeline {:?} is running; stop it to give it another file",
                definition.name);
  if (old && Footing(old->spec()) != Footing(spec))
    return Fail(
        Errc::kInUse,
        "pipeline {:?} has another kind of source or sink, database, slot or mode; drop it, "
        "or choose another pipeline.name",
        definition.name);
  TRY(CheckRoom(definition.name, spec));
  const std::vector<Finding> findings = TRY(Check(sql_, spec, {}));
  if (std::ranges::any_of(findings, &Finding::fatal))
    return Fail(Errc::kInvalidConfig, "the pipeline cannot start\n{}", Describe(findings));

  definition.id =
      old ? old->definition().id : fmt::to_string(TRY(sql_.backend().catalog.NewWriterId()));
  definition.desired_state = attached ? DesiredState::kStopped : DesiredState::kRun;
  TRY(sql_.backend().storage.crashes->Forget(definition.job()));
  // A batch that is done is run anew.
  if (before.state == State::kFinished) TRY(RemoveProgress(*old));
  std::vector<std::string> notices = spec.notices;
  for (const Finding& finding : findings) notices.push_back(finding.problem + ". " + finding.mend);
  for (const std::string& notice : notices)
    spdlog::warn("pipeline {:?}: {}", definition.name, notice);
  TRY(sql_.backend().supervisor.statuses().Reset(definition.job(), notices));
  TRY(roster_.Put(definition.name, definition.Encode(),
                  old ? ExpectingPipeline(old->definition()) : nullptr));

  const auto pipeline = std::static_pointer_cast<Pipeline>(roster_.Find(definition.name));
  if (!pipeline || (attached && pipeline->definition().Encode() != definition.Encode()))
    return Fail(Errc::kConflict, "{:?} has just been changed through another node",
                definition.name);
  if (attached) {
    pipeline->PrintTo(std::move(attached));
    roster_.RunHere(pipeline);
  }
  Report report = Inspect(pipeline);
  // It may have finished already, and only this one has the printer.
  report.pipeline = pipeline;
  return report;
}

Result<Report> Pipelines::Stop(const Identity& who, const std::string& name) {
  TRY(Allow(who));
  const MutexLock lock(changing_);
  Report report = TRY(Find(name));
  if (report.state == State::kFinished) return report;
  return Store(report.pipeline->definition(), DesiredState::kStopped);
}

Result<Report> Pipelines::Resume(const Identity& who, const std::string& name) {
  TRY(Allow(who));
  const MutexLock lock(changing_);
  Report report = TRY(Find(name));
  if (report.active() || report.state == State::kFinished) return report;
  const Pipeline& pipeline = *report.pipeline;
  TRY(CheckRoom(name, pipeline.spec()));
  TRY(sql_.backend().storage.crashes->Forget(pipeline.definition().job()));
  return Store(pipeline.definition(), DesiredState::kRun);
}

Status Pipelines::Drop(const Identity& who, const std::string& name, bool force) {
  TRY(Stop(who, name));
  const MutexLock lock(changing_);
  const Handle pipeline = TRY(Find(name)).pipeline;
  if (const Spec& spec = pipeline->spec(); spec.source.Has("slot.name") && !spec.bounded()) {
    const Status released = CheckSecretsGiven(name, spec)
                                .and_then([&] { return OpenSource(spec, {}); })
                                .and_then([](const auto& source) { return source->Release(); });
    if (!released && !force)
      return Fail(
          released.error().code,
          "the pipeline is stopped, but its slot is still there: {}. --force drops it all the same",
          released.error().message);
    if (!released)
      spdlog::warn("the slot {} is left in its database", spec.source.Text("slot.name"));
  }
  TRY(roster_.Put(name, std::nullopt, ExpectingPipeline(pipeline->definition())));
  return RemoveProgress(*pipeline);
}

}  // namespace freshet::cdc
