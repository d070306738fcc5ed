#include "cdc/run/attempt.h"

#include "cdc/flow/lane.h"
#include "sql/lexer.h"

namespace freshet::cdc {
namespace {

constexpr size_t kMaxTables = 10'000;

Result<std::vector<ShapePtr>> TablesOf(Source& source) {
  std::vector<ShapePtr> tables = TRY(source.Tables());
  if (tables.size() <= kMaxTables) return tables;
  return Fail(Errc::kTooLarge, "the patterns match {} tables; a pipeline can have {}",
              tables.size(), kMaxTables);
}

// Those that the file no longer names, and those whose tables in the sink have all been dropped.
Status ForgetUnwanted(Job& job) {
  job.AssumeAlone();
  std::vector<TableName> unwanted;
  for (const auto& [name, table] : job.progress.tables()) {
    const bool lost =
        job.sink.has_tables() && !table.output.columns.empty() && TRY(job.evolution.IsLost(name));
    if (lost)
      job.monitor.Notice(
          fmt::format("the sink no longer has a table for {}, which is copied anew", name));
    if (lost || !job.spec.Captures(name)) unwanted.push_back(name);
  }
  for (const TableName& name : unwanted) job.progress.Forget(name);
  // Once a lost table has been made again, a restart could not tell that it lacks its rows.
  return unwanted.empty() ? Status() : Lane(job, Lane::Role::kSnapshot).Commit([](Progress&) {});
}

// Makes the sink's tables for those that are new, and commits.
Status Capture(Job& job, std::span<const ShapePtr> tables, const Position& at, bool copy) {
  job.AssumeAlone();
  std::vector<ShapePtr> added;
  for (const ShapePtr& shape : tables) {
    if (job.progress.tables().contains(shape->name)) continue;
    Captured& table = job.progress.Edit(shape->name);
    table.shape = shape;
    if (copy) table.since = at;
    if (copy) table.pieces.emplace_back();
    job.evolution.Expect(shape->name, TRY(Transform::Make(job.sql, job.spec, shape)).layout());
    added.push_back(shape);
  }
  Lane lane(job, Lane::Role::kSnapshot);
  for (const ShapePtr& shape : added) {
    TRY(lane.Open(shape));
    lane.Close(shape->name);
  }
  return lane.Commit(
      [&](Progress& progress) { progress.position = progress.position.value_or(at); });
}

void ShowCopies(Job& job, const std::map<TableName, int64_t>& estimates) {
  job.monitor.Update([&](Figures& figures) {
    job.AssumeAlone();
    figures.copies.clear();
    for (const auto& [name, table] : job.progress.tables())
      figures.copies[format_as(name)] = {
          table.copied_rows, estimates.contains(name) ? estimates.at(name) : table.copied_rows,
          table.copied()};
  });
  if (!estimates.empty()) job.monitor.Enter(State::kSnapshot);
}

Status CopyMissing(Job& job, std::span<const ShapePtr> present) {
  job.AssumeAlone();
  std::set<TableName> wanted;
  for (const ShapePtr& shape : present) {
    if (!job.progress.tables().contains(shape->name)) wanted.insert(shape->name);
  }
  for (const auto& [name, table] : job.progress.tables()) {
    if (!table.copied()) wanted.insert(name);
  }
  if (wanted.empty() && job.progress.position) return ShowCopies(job, {}), Status();
  const auto snapshot = TRY(job.source.OpenSnapshot(wanted, ReadersFor(job)));
  for (const TableName& name : wanted) {
    if (!job.progress.tables().contains(name)) continue;
    // The log will tell of its drop. Bounds of another key would mean nothing.
    Captured& table = job.progress.Edit(name);
    const auto found = snapshot->tables.find(name);
    const auto first_of_key = [](const Shape& shape) {
      return shape.key.empty()
                 ? ""
                 : ToString(shape.columns[shape.key[0]].type) + shape.columns[shape.key[0]].name;
    };
    if (found == snapshot->tables.end()) {
      for (Piece& piece : table.pieces)
        piece.copied_at = piece.copied_at.value_or(snapshot->position);
    } else if (table.pieces.size() > 1 &&
               first_of_key(*found->second) != first_of_key(*table.shape)) {
      return Fail(
          Errc::kInvalidAlteration,
          "the key of {} has changed while it was being copied; drop the sink's table to have "
          "it copied anew",
          name);
    }
  }
  const std::vector<ShapePtr> tables(std::from_range, snapshot->tables | std::views::values);
  TRY(Capture(job, tables, snapshot->position, true));
  ShowCopies(job, snapshot->estimated_rows);
  return Copy(job, *snapshot);
}

Status CheckTable(Sql& sql, const Spec& spec, const ShapePtr& shape,
                  std::vector<Finding>& findings) {
  const Transform transform = TRY(Transform::Make(sql, spec, shape));
  for (const TableName& sink_table : spec.SinksOf(shape->name))
    TRY(Strategy::Check(spec, sink_table, transform.layout()));
  if (spec.bounded() || !shape->partial || shape->key.empty()) return {};
  const std::string mend = fmt::format("ALTER TABLE {}.{} REPLICA IDENTITY FULL;",
                                       QuoteName(shape->name.schema), QuoteName(shape->name.table));
  if (!transform.KeyFollowsSourceKey()) {
    findings.emplace_back(
        fmt::format("the log lacks the old values of the primary-keys that {} is given",
                    shape->name),
        mend);
  } else if (spec.sink.Text("type") == "kafka") {
    findings.emplace_back(
        fmt::format("the updates of {} will come without their old rows", shape->name), mend,
        false);
  }
  return {};
}

}  // namespace

Result<std::vector<Finding>> Check(Sql& sql, const Spec& spec, const std::stop_token& stop) {
  const auto source = TRY(OpenSource(spec, stop));
  std::vector<Finding> findings = TRY(source->Check());
  const std::vector<ShapePtr> tables = TRY(TablesOf(*source));
  if (tables.empty())
    findings.emplace_back(
        fmt::format("no table that this user can see matches {}", spec.source.Text("tables")),
        R"(Correct 'tables', where a point separates names and \.* is any name, or grant SELECT.)");
  for (const ShapePtr& shape : tables) {
    if (const Status status = CheckTable(sql, spec, shape, findings); !status)
      findings.emplace_back(status.error().message, "Correct the file.");
  }
  return findings;
}

Status Attempt(Sql& sql, Source& source, const SinkContext& context, const std::string& id,
               Following& following) {
  const Spec& spec = context.spec;
  const auto sink = TRY(OpenSink(context));
  Job job{.sql = sql,
          .spec = spec,
          .monitor = context.monitor,
          .source = source,
          .sink = *sink,
          .stop = context.stop,
          .clock = context.clock,
          .memory = sql.backend().supervisor.memory(),
          .progress = TRY(Progress::Load(context.transactions, id))};
  job.AssumeAlone();
  TRY(ForgetUnwanted(job));
  std::vector<ShapePtr> known;
  for (const auto& [name, table] : job.progress.tables()) {
    known.push_back(table.shape);
    job.evolution.Expect(name, table.output);
  }
  const std::vector<ShapePtr> present = TRY(TablesOf(source));
  if (!spec.bounded()) TRY(source.Prepare(job.progress.position, known));
  if (!job.progress.position && spec.startup != "initial" && !spec.bounded())
    TRY(Capture(job, present, TRY(source.Start()), false));
  TRY(CopyMissing(job, present));
  return spec.bounded() ? Status() : Follow(job, following);
}

}  // namespace freshet::cdc
