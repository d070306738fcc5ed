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

Result<std::unique_ptr<Pipelines>> Pipelines::Open(Sql& sql) {
  std::unique_ptr<Pipelines> pipelines(new Pipelines(sql));
  TRY(pipelines->roster_.Load());
  return pipelines;
}

Result<std::vector<Pipelines::Handle>> Pipelines::List(const Identity& who) {
  TRY(Allow(who));
  return std::vector<Handle>(std::from_range, roster_.All() | std::views::values);
}

Status Pipelines::Allow(const Identity& who) const {
  return sql_.node().access().Check(who, Operation::kAlter, Resource::Cluster());
}

Result<Pipelines::Handle> Pipelines::Find(const std::string& name) {
  const std::map<std::string, Handle> all = roster_.All();
  if (all.contains(name)) return all.at(name);
  if (all.empty() || name.size() > kMaxNameBytes)
    return Fail(Errc::kFileMissing, "there is no pipeline {:.200?}", name);
  const std::vector<std::string_view> names(std::from_range, all | std::views::keys);
  return Fail(Errc::kFileMissing, "there is no pipeline {:?}; did you mean {:?}?", name,
              NearestName(name, names));
}

Status Pipelines::CheckRoom(const std::string& name, const Spec& spec) {
  size_t active = 0;
  size_t others = 0;
  for (const Handle& other : roster_.All() | std::views::values) {
    if (other->definition().name == name) continue;
    ++others;
    if (other->report().active()) ++active;
    if (spec.source.Has("slot.name") && !spec.bounded() && !other->spec().bounded() &&
        SlotOf(other->spec()) == SlotOf(spec))
      return Fail(Errc::kInUse, "pipeline {:?} has the slot {}; choose another slot.name",
                  other->definition().name, spec.source.Text("slot.name"));
  }
  if (others >= kMaxPipelines)
    return Fail(Errc::kTooLarge, "there are {} pipelines, which is the limit", kMaxPipelines);
  if (active < sql_.node().storage().budget.total_bytes / kBytesEachPipeline) return {};
  return Fail(Errc::kTooLarge, "{} pipelines are the most that can run with this server.memory",
              active);
}

Status Pipelines::RemoveProgress(const Definition& definition) {
  TRY(sql_.node().storage().crashes->Forget(definition.job()));
  Transactions& transactions = sql_.node().transactions();
  std::vector<Marker> removals = TRY(Progress::Load(transactions, definition.id)).Removals();
  removals.push_back(Transactions::Unclaim(definition.job()));
  return transactions.CommitMarkers(std::move(removals));
}

Result<Pipelines::Handle> Pipelines::Submit(Definition definition, Printer attached) {
  TRY(Allow(definition.owner));
  Spec spec = TRY(definition.Parse());
  if (!spec.name.empty()) definition.name = spec.name;
  TRY(CheckName(definition.name));
  const std::scoped_lock lock(changing_);
  const Handle old = Find(definition.name).value_or(nullptr);
  if (old && old->report().active())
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
      old ? old->definition().id : fmt::to_string(TRY(sql_.node().catalog().NewWriterId()));
  definition.desired_state = attached ? DesiredState::kStopped : DesiredState::kRun;
  TRY(sql_.node().storage().crashes->Forget(definition.job()));
  // A batch that is done is run anew.
  if (old && old->report().state == State::kFinished) TRY(RemoveProgress(definition));
  auto pipeline = std::make_shared<Pipeline>(sql_, definition, std::move(spec));
  for (const std::string& notice : pipeline->spec().notices) pipeline->Notice(notice);
  for (const Finding& finding : findings) pipeline->Notice(finding.problem + ". " + finding.mend);
  TRY(roster_.Replace(old, pipeline, std::move(attached)));
  return pipeline;
}

Result<Pipelines::Handle> Pipelines::Stop(const Identity& who, const std::string& name) {
  TRY(Allow(who));
  const std::scoped_lock lock(changing_);
  Handle pipeline = TRY(Find(name));
  if (pipeline->report().state != State::kFinished)
    TRY(roster_.Store(pipeline->definition(), DesiredState::kStopped));
  return pipeline;
}

Result<Pipelines::Handle> Pipelines::Resume(const Identity& who, const std::string& name) {
  TRY(Allow(who));
  const std::scoped_lock lock(changing_);
  Handle pipeline = TRY(Find(name));
  if (const Report report = pipeline->report(); report.active() || report.state == State::kFinished)
    return pipeline;
  TRY(CheckRoom(name, pipeline->spec()));
  TRY(sql_.node().storage().crashes->Forget(pipeline->definition().job()));
  TRY(roster_.Store(pipeline->definition(), DesiredState::kRun));
  return pipeline;
}

Status Pipelines::Drop(const Identity& who, const std::string& name, bool force) {
  TRY(Stop(who, name));
  const std::scoped_lock lock(changing_);
  const Handle pipeline = TRY(Find(name));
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
  TRY(roster_.Remove(pipeline->definition()));
  return RemoveProgress(pipeline->definition());
}

}  // namespace freshet::cdc
