#include "cluster/transactions/commit_log.h"

#include "format/batch_records.h"

namespace freshet::cluster {

Result<pb::Record> ParseRecord(std::string_view stored) {
  pb::Record record;
  if (!record.ParseFromString(stored)) return Fail(Errc::kDamaged, "a commit record is damaged");
  TRY(CheckFormatVersion("a commit record", record.version(), CommitLog::kRecordVersion));
  return record;
}

Status CommitLog::Check(int32_t min_in_sync) const {
  if (Lasts(TRY(led_.bucket->CheckServing(min_in_sync)))) return {};
  return Fail(Errc::kNotLeader, "the commit log has been taken over");
}

Result<OffsetRange> CommitLog::Append(int64_t transaction, std::span<const std::string> rows) {
  const auto table = led_.bucket->table();
  BatchBuilder batch(table->format, SIZE_MAX);
  for (const std::string& row : rows) TRY(batch.Add(ChangeType::kAppend, MakeInternalRow(row), {}));
  const auto [header, bytes] = batch.Finish({});
  const int32_t min_in_sync = node_.storage().live.Get()->min_in_sync;
  std::unique_lock lock(appending_);
  TRY(Check(min_in_sync));
  const Offset begin = progress().end;
  TRY(led_.bucket->Apply(bytes, {}, {transaction, 0, node_.storage().clock.Now(), led_.epoch}));
  lock.unlock();
  const Status replicated = AwaitReplication(node_, {&led_, 1}, min_in_sync);
  if (replicated) return OffsetRange{begin, begin + std::ssize(rows)};
  lock.lock();
  in_doubt_ = true;
  return Fail(Errc::kNotLeader, "{}", replicated.error().message);
}

Result<OffsetRange> CommitLog::Stage(int64_t transaction, std::string chunk) {
  TRY(node_.Admit(chunk.size()));
  return Append(transaction, {&chunk, 1});
}

Status CommitLog::Write(std::span<const pb::Record* const> records) {
  std::vector<std::string> rows;
  rows.reserve(records.size());
  for (const pb::Record* record : records) rows.push_back(record->SerializeAsString());
  return Append(0, rows).transform([](OffsetRange) {});
}

Status CommitLog::AwaitCommitted() { return AwaitReplication(node_, {&led_, 1}, 0); }

Status CommitLog::VisitRows(OffsetRange offsets, int64_t transaction,
                            const std::function<Status(Offset, std::string_view)>& visit) {
  const auto table = led_.bucket->table();
  TRY(led_.bucket->Visit(offsets, Annotations::kRead, [&](LoggedBatch& batch) -> Result<bool> {
    if (batch.annotation().transaction != transaction) return true;
    TRY(ReadRecords(table->format, batch.header(), TRY(batch.ReadChecked()),
                    [&](ChangeType, std::string_view row) -> Status {
                      return visit(batch.header().base, TRY(ReadInternalRow(row)));
                    }));
    return true;
  }));
  return {};
}

Status CommitLog::VisitRecords(Offset from,
                               const std::function<Status(Offset, pb::Record)>& visit) {
  return VisitRows({from, progress().committed}, 0, [&](Offset at, std::string_view row) -> Status {
    return visit(at, TRY(ParseRecord(row)));
  });
}

Status CommitLog::VisitParts(const pb::Record& record, const PartVisitor& visit) {
  const pb::Range& staged = record.staged().offsets();
  TRY(VisitRows({Offset{staged.begin()}, Offset{staged.end()}}, record.staged().transaction(),
                [&](Offset at, std::string_view row) -> Status {
                  pb::Chunk chunk;
                  if (!chunk.ParseFromString(row))
                    return Fail(Errc::kDamaged, "offset {} of the commit log is damaged", at);
                  for (const pb::Part& part : chunk.parts()) TRY(visit(part));
                  return {};
                }));
  for (const pb::Part& part : record.parts()) TRY(visit(part));
  return {};
}

}  // namespace freshet::cluster
