#include "stream/state_builder.h"

#include <ranges>

#include "job/stored_jobs.h"
#include "stream/flow.h"

namespace freshet::stream {
namespace {

constexpr Millis kBuildWait{200};

// As the writer of a flow that replays the source, it writes nothing and notes the keys.
class StateBuilder final : public Writer {
 public:
  StateBuilder(const Context& context, const QueryDefinition& query, const Plan& plan,
               StateTable& state, Sink& sink, Progress& progress)
      : context_(context),
        query_(query),
        plan_(plan),
        state_(state),
        sink_(sink),
        progress_(progress),
        rekeyer_(plan, state, sink, progress.counts) {}

  Status Run() {
    // An earlier build may have been cut short. Its rows are deleted by commits, which are fenced:
    // a former owner of the query could drop the table under the present one.
    TRY(state_.VisitCommitted([&](std::string_view entry) {
      state_.Put(std::string(entry), "");
      return state_.full() ? Commit() : Status();
    }));
    if (!progress_.positions.empty()) TRY(Replay());
    if (progress_.counts.read > 0) {
      if (TRY(MayHaveUntracedKeys())) TRY(SuspectAllKeysOfSink());
      TRY(Commit());
      TRY(state_.VisitCommitted(std::bind_front(&StateBuilder::Repair, this)));
    }
    state_.MarkComplete();
    return Commit();
  }

  Status Add(const Outgoing& record) override {
    const auto start = query_.start.find(record.origin.partition);
    if (start == query_.start.end() || record.origin.offset >= start->second)
      rekeyer_.Suspect(record.key);
    return {};
  }

 private:
  Status Commit() { return sink_.Commit(progress_, TRY(state_.Take())); }

  Status ReadAll(const Relation& relation, ReadRequest request, const Source::Taker& take) {
    // A topic has no other copy of the records that expire meanwhile, but a table has its rowsets.
    request.skip_lost = relation.in_topic();
    const auto source = TRY(OpenSource(context_, relation, std::move(request)));
    while (!source->done()) {
      TRY(CheckNotStopped(context_.stop, "query"));
      const Result<bool> read = source->Read(kBuildWait, [&](Chunk& chunk) -> Result<size_t> {
        if (state_.full()) TRY(Commit());
        return take(chunk);
      });
      if (read) continue;
      Error error = read.error();
      if (error.code == Errc::kOffsetOutOfRange)
        error = {Errc::kConflict, "a log has expired while the query's state was built from it"};
      return std::unexpected(error);
    }
    return source->Secure();
  }

  Status Replay() {
    // The query has dealt with these bad records already.
    const auto flow = TRY(Flow::Open(context_.sql, query_.source, plan_, sink_.format(), *this,
                                     [](const auto&...) { return true; }));
    flow->UseState(state_);
    ReadRequest request = flow->Request({});
    Positions& until = request.until.emplace();
    for (const auto& [partition, end] : TRY(ExtentsOf(context_, query_.source)).ends()) {
      if (progress_.positions.contains(partition))
        until[partition] = std::min(end, progress_.positions.at(partition));
    }
    return ReadAll(query_.source, std::move(request),
                   [&](Chunk& chunk) { return flow->Take(chunk); });
  }

  // Without old images the query left stale keys, which the source may have forgotten since. They
  // can be told from other writers' rows only in a sink that the query has made and has to itself.
  Result<bool> MayHaveUntracedKeys() {
    if (!query_.made_sink || plan_.filter_varies) return false;
    // The sink may be the last copy of rows that the source has lost without deleting them.
    if (query_.source.in_topic()) {
      const Positions begins = TRY(ExtentsOf(context_, query_.source)).begins();
      if (std::ranges::any_of(begins, [](const auto& begin) { return begin.second > Offset{}; }))
        return false;
    } else if (const auto table = TRY(TableOf(context_.catalog, query_.source));
               table->partitioned() || table->options.changelog_image == ChangelogImage::kFull) {
      return false;
    }
    job::StoredJobs queries(*context_.sql.backend().storage.shared, std::string(kQueryPrefix));
    TRY(queries.Load());
    for (const auto stored = queries.All(); const auto& [id, entry] : *stored) {
      QueryDefinition other;
      TRY(Decode(entry.definition, other));
      if (id != query_.id && other.sink.SameEntity(query_.sink)) return false;
    }
    // A topic's key may have other types than its columns, and cannot then be made from them.
    return std::ranges::equal(
        plan_.key, plan_.key_columns, [&](const BoundExpression& part, size_t column) {
          return HoldsAlike(part.field.type, query_.sink.schema.columns[column].type);
        });
  }

  Status SuspectAllKeysOfSink() {
    const Positions ends = TRY(ExtentsOf(context_, query_.sink)).ends();
    std::vector<Value> key(plan_.key_columns.size());
    return ReadAll(query_.sink, {.until = ends}, [&](Chunk& chunk) {
      for (size_t i = 0; i < chunk.size(); ++i) {
        for (auto&& [part, column] : std::views::zip(key, plan_.key_columns))
          part = chunk.Row(i)[column];
        if (std::ranges::none_of(key, &Value::null)) rekeyer_.Suspect(key);
      }
      return chunk.size();
    });
  }

  Status Repair(std::string_view entry) {
    TRY(CheckNotStopped(context_.stop, "query"));
    Status written = rekeyer_.Repair({.time = context_.clock.Now()}, entry);
    if (!written && !IsRecordFault(written.error())) return written;
    if (!written) ++progress_.counts.skipped;
    return state_.full() ? Commit() : Status();
  }

  const Context& context_;
  const QueryDefinition& query_;
  const Plan& plan_;
  StateTable& state_;
  Sink& sink_;
  Progress& progress_;
  Rekeyer rekeyer_;
};

}  // namespace

Status BuildState(const Context& context, const QueryDefinition& query, const Plan& plan,
                  StateTable& state, Sink& sink, Progress& progress) {
  return StateBuilder(context, query, plan, state, sink, progress).Run();
}

}  // namespace freshet::stream
