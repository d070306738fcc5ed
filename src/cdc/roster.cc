#include "cdc/roster.h"

#include <ranges>

#include "base/background.h"

namespace freshet::cdc {
namespace {

constexpr auto kRosterService = "pipelines";
constexpr Millis kRosterPause{100};

Status PrintToOutput(std::string_view lines) {
  std::ignore = std::fwrite(lines.begin(), 1, lines.size(), stdout);
  std::ignore = std::fflush(stdout);
  return {};
}

bool IsSameButForState(Definition a, const Definition& b) {
  a.desired_state = b.desired_state;
  return a.Encode() == b.Encode();
}

// Null if there was none.
StoredJobs::WasRead Expecting(const Definition* read) {
  if (read == nullptr) return nullptr;
  return [read](const std::string& stored) {
    const Result<Definition> definition = Definition::Decode(stored);
    return definition && IsSameButForState(*definition, *read);
  };
}

}  // namespace

Roster::~Roster() {
  serving_.reset();
  supervisor_ = {};
  for (const bool wait : {false, true}) {
    for (const Entry& entry : entries_ | std::views::values) entry.pipeline->Stop(wait);
  }
}

Status Roster::Load() {
  TRY(stored_.Load());
  const std::scoped_lock lock(mutex_);
  return Reconcile();
}

void Roster::Start() {
  const auto reconcile = [this] {
    const std::scoped_lock lock(mutex_);
    started_ = true;
    sql_.node().background_errors().Report("running pipelines", Reconcile());
  };
  reconcile();
  serving_ = sql_.node().peers().Serve(kRosterService, [this](auto, const auto&) {
    std::map<std::string, Report> reports;
    for (const Handle& pipeline : Own()) reports[pipeline->definition().name] = pipeline->report();
    return EncodeReports(reports);
  });
  supervisor_ = std::jthread([reconcile](const std::stop_token& stop) {
    for (; !stop.stop_requested(); Sleep(kRosterPause, stop)) reconcile();
  });
}

void Roster::Launch(Pipeline& pipeline, Printer print) {
  pipeline.Start(std::move(print), [this, finished = pipeline.definition()]() mutable {
    finished.desired_state = Definition::DesiredState::kFinished;
    return stored_.Put(finished.name, finished.Encode(), Expecting(&finished));
  });
}

Status Roster::Reconcile() {
  const auto stored = stored_.All();
  std::erase_if(entries_, [&](const auto& entry) {
    if (!stored->contains(entry.first)) entry.second.pipeline->Stop();
    return !stored->contains(entry.first);
  });
  for (const auto& [name, newest] : *stored) {
    const bool here = started_ && sql_.node().peers().Owns(stored_.KeyOf(name));
    const auto found = entries_.find(name);
    Handle pipeline = found == entries_.end() ? nullptr : found->second.pipeline;
    if (pipeline && found->second.generation == newest.generation &&
        (found->second.here == here || found->second.attached))
      continue;
    const Definition definition = TRY(Definition::Decode(newest.definition));
    if (pipeline) pipeline->Stop();
    if (!pipeline || !IsSameButForState(pipeline->definition(), definition))
      pipeline = std::make_shared<Pipeline>(sql_, definition, TRY(definition.Parse()));
    entries_[name] = {pipeline, newest.generation, here};
    if (here && definition.desired_state == Definition::DesiredState::kRun) {
      entries_[name].launched = true;
      Launch(*pipeline, PrintToOutput);
      continue;
    }
    // What it shows may be what another node once said.
    Report report = pipeline->report();
    if (report.active() || report.state == State::kFinished) report.state = State::kStopped;
    if (definition.desired_state == Definition::DesiredState::kRun) report.state = State::kStarting;
    if (definition.desired_state == Definition::DesiredState::kFinished)
      report.state = State::kFinished;
    pipeline->Adopt(std::move(report));
  }
  return {};
}

std::vector<Roster::Handle> Roster::Own() {
  const std::scoped_lock lock(mutex_);
  // The supervisor reports a failure.
  std::ignore = Reconcile();
  std::vector<Handle> own;
  for (const Entry& entry : entries_ | std::views::values) {
    if (entry.here || entry.attached) own.push_back(entry.pipeline);
  }
  return own;
}

std::map<std::string, Roster::Handle> Roster::All() {
  std::map<std::string, Report> told;
  for (const std::string& answer :
       sql_.node().peers().AskOthers(kRosterService, "") | std::views::values) {
    // One with a printer runs where it was asked for, which need not be the node that has it.
    for (auto& [name, report] : DecodeReports(answer)) {
      if (!told.contains(name) || report.active()) told[name] = std::move(report);
    }
  }
  const std::scoped_lock lock(mutex_);
  std::ignore = Reconcile();
  std::map<std::string, Handle> all;
  for (const auto& [name, entry] : entries_) {
    all[name] = entry.pipeline;
    const auto other = told.find(name);
    if (other != told.end() && !entry.launched) entry.pipeline->Adopt(other->second);
  }
  return all;
}

Status Roster::Put(const Definition& read, const std::optional<std::string>& next) {
  const std::string& name = read.name;
  TRY(stored_.Put(name, next, Expecting(&read)));
  // Its node answers once it has made the change.
  Peers& peers = sql_.node().peers();
  std::ignore = peers.Ask(peers.OwnerOf(stored_.KeyOf(name)), kRosterService, "", {});
  All();
  return {};
}

Status Roster::Store(Definition definition, Definition::DesiredState desired_state) {
  definition.desired_state = desired_state;
  return Put(definition, definition.Encode());
}

Status Roster::Remove(const Definition& definition) { return Put(definition, std::nullopt); }

Status Roster::Replace(const Handle& old, const Handle& pipeline, Printer attached) {
  const std::string& name = pipeline->definition().name;
  {
    const std::scoped_lock lock(mutex_);
    TRY(stored_.Put(name, pipeline->definition().Encode(),
                    Expecting(old ? &old->definition() : nullptr)));
    if (entries_.contains(name)) entries_.at(name).pipeline->Stop();
    entries_[name] = {pipeline};
    TRY(Reconcile());
    if (const auto entry = entries_.find(name);
        attached && entry != entries_.end() && entry->second.pipeline == pipeline) {
      entry->second.launched = entry->second.attached = true;
      Launch(*pipeline, std::move(attached));
    }
  }
  All();
  return {};
}

void Roster::Detach(const Handle& pipeline) {
  const std::scoped_lock lock(mutex_);
  pipeline->Stop();
}

}  // namespace freshet::cdc
