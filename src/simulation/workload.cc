#include "simulation/workload.h"

#include <spdlog/spdlog.h>

#include <future>

#include "table/receipt.h"
#include "table/row_router.h"
#include "testing/batches.h"
#include "testing/matchers.h"

namespace freshet::simulation {
namespace {

using namespace std::chrono_literals;
using enum Write::Outcome;

constexpr Time kClientPatience = 1500ms;
// Of three such rows, a transaction stages its parts in files.
constexpr size_t kLargePadding = 100 << 10;
constexpr auto kJobPosition = "position";

BucketId BucketOf(const Part& part) { return {part.target.table, {}, part.target.bucket}; }

void Acknowledge(Write& write) {
  write.outcome = kCommitted;
  write.visible = std::min(write.visible, Now());
}

// Of a write that is tried only once.
Status NoteOutcome(Write& write, Status committed) {
  if (committed) {
    Acknowledge(write);
  } else if (committed.error().code != Errc::kIo) {
    write.outcome = committed.error().code == Errc::kUnfinished ? kCommitted : kRefused;
  }
  return committed;
}

bool HasCode(const Status& status, Errc code) { return !status && status.error().code == code; }

std::pair<int64_t, WriteId> Decode(const Table& table, std::string_view row) {
  std::array<Value, 2> values;
  Must(table.Decode(table.format.schema_id, row, values));
  return {values[0].number, Load<WriteId>(values[1].bytes.begin())};
}

Result<std::vector<LoggedRow>> ReadLog(Bucket& bucket) {
  std::vector<LoggedRow> rows;
  const auto table = bucket.table();
  const auto read = [&](LoggedBatch& batch) -> Result<bool> {
    Offset next = batch.header().base;
    TRY(ReadRecords(table->format, batch.header(), TRY(batch.ReadChecked()),
                    [&](ChangeType change, std::string_view row) {
                      const auto [key, write] = Decode(*table, row);
                      if (change != ChangeType::kUpdateBefore)
                        rows.push_back({next, {bucket.keyed(), key}, write});
                      next = next + 1;
                      return Status();
                    }));
    return true;
  };
  TRY(bucket.Visit({{}, bucket.progress().end}, Annotations::kSkip, read));
  return rows;
}

}  // namespace

Workload::Workload(std::deque<Server>& servers) : servers_(servers) {
  Must(servers.front().Ask([&](Node& node) -> Status {
    for (const bool keyed : {false, true}) {
      const auto buckets = static_cast<int32_t>(1 + Below(3));
      TableDescriptor table = keyed ? KeyedTable(buckets) : PlainTable(buckets);
      table.bucket_key = {"id"};
      table.properties = {{"table.log.arrow.compression.type", "NONE"}};
      const TablePath path{kDefaultDatabase, keyed ? "accounts" : "events"};
      TRY(node.catalog().CreateTable(path, table, IfExists::kFail));
      tables_[keyed ? 1 : 0] = std::make_shared<Table>(TRY(node.catalog().GetTable(path)));
    }
    return {};
  }));
}

void Workload::Start() {
  const auto add = [this](std::function<void()> request) {
    clients_.push_back(Spawn(CurrentProcess(), [this, request = std::move(request)] {
      while (!finishing_) {
        request();
        Wait(&rush_, Now() + Between({}, Now() < rush_ ? Time(5ms) : Time(1s)));
      }
    }));
  };
  // The catalog counts its writers' ids from 0.
  for (const int64_t writer : {1'000'000, 1'000'001, 1'000'002})
    add([this, writer, sequences = std::map<int32_t, int32_t>()]() mutable {
      WriteDirectly(writer % 2 == 0, writer, sequences);
    });
  for (const auto request :
       {&Workload::Update, &Workload::Update, &Workload::LoadWithLabel, &Workload::LoadWithLabel,
        &Workload::LoadWithLabel, &Workload::LoadInTwoPhases, &Workload::RunJob, &Workload::RunJob,
        &Workload::Read, &Workload::Read})
    add(std::bind_front(request, this));
}

void Workload::Rush(Time until) {
  rush_ = until;
  Wake(&rush_);
}

Write& Workload::NewWrite(std::string_view kind, size_t events, size_t keys) {
  Write& write = history_.writes.emplace_back(history_.writes.size(), kind);
  for (size_t i = 0; i < events; ++i)
    write.rows.push_back({false, static_cast<int64_t>(write.id * 10 + i)});
  for (size_t i = 0, first = Below(key_count_); i < std::min(keys, key_count_); ++i)
    write.rows.push_back({true, static_cast<int64_t>((first + i) % key_count_)});
  return write;
}

std::vector<Part> Workload::PartsOf(const Write& write) const {
  std::string payload;
  Put<WriteId>(payload, write.id);
  payload.append(write.padding, ' ');
  std::vector<Part> parts;
  for (const RowName& row : write.rows) {
    RowRouter router =
        Must(RowRouter::Make(tables_[row.keyed ? 1 : 0], {}, MergeMode::kEngine, {}));
    Must(router.Add(std::array{Value::Number(row.key), Value::Bytes(payload)}));
    parts.append_range(router.Take());
  }
  return parts;
}

Result<std::unique_ptr<Transaction>> Workload::Stage(Node& node, const Write& write) const {
  auto transaction = TRY(node.transactions().Begin());
  for (const Part& part : PartsOf(write)) TRY(transaction->Add(part));
  return transaction;
}

Result<std::optional<WriteId>> Workload::LookUp(Node& node, int64_t key) {
  const Part part = PartsOf({.rows = {{true, key}}}).front();
  const std::string_view encoded = TRY(WriteBatch::Open(*tables_[1], part.batch)).keys().front();
  Lookup lookup{Now(), key};
  const auto bucket = TRY(node.tables().FindBucket(BucketOf(part)));
  TRY(bucket->Lookup({&encoded, 1}, [&](std::string_view value) {
    if (!value.empty()) lookup.found = Decode(*tables_[1], RowOfValue(value)).second;
    return Status();
  }));
  return history_.lookups.emplace_back(lookup).found;
}

Result<std::map<BucketId, Offset>> Workload::TakeCut(Node& node) {
  Cut cut{Now()};
  const std::array<ViewRequest, 2> requests{{{tables_[0]->info}, {tables_[1]->info}}};
  for (const TableView& table : TRY(node.transactions().ViewTables(requests))) {
    for (const auto& view : table.buckets) cut.ends[view->bucket->id()] = view->tail.end;
  }
  return history_.cuts.emplace_back(std::move(cut)).ends;
}

// As Fluss's idempotent writers do, it sends the same batch until a leader acknowledges it.
void Workload::WriteDirectly(bool keyed, int64_t writer, std::map<int32_t, int32_t>& sequences) {
  Write& write = keyed ? NewWrite("upsert", 0, 1) : NewWrite("append", 1, 0);
  write.transaction = false;
  Part part = PartsOf(write).front();
  const WriterSequence from{writer, sequences[part.target.bucket]++};
  if (keyed) {
    const WriteBatch routed = Must(WriteBatch::Open(*tables_[1], part.batch));
    KvBatchBuilder batch(routed.schema_id());
    batch.Add({routed[0].key, routed[0].row});
    part.batch = std::move(batch).Finish(from);
  } else {
    BatchHeader header = Must(BatchHeader::Parse(part.batch));
    header.from = from;
    header.Seal(part.batch);
  }
  const auto leader = std::make_shared<ServerId>(kNobody);
  const auto send = [part, keyed, leader](Node& node) -> Status {
    *leader = node.peers().LeaderOf(BucketOf(part)).value_or(kNobody);
    Receipt receipt(node.storage(), node.committer(), Receipt::Acks::kInSyncReplicas);
    TRY(receipt.Write(TRY(node.peers().FindReplica(BucketOf(part))), [&](BucketWriter& to) {
      return keyed ? to.Put(part.batch) : to.Append(part.batch);
    }));
    std::promise<Status> told;
    std::future<Status> outcome = told.get_future();
    std::move(receipt).Then([told = std::move(told)](std::span<const Status> outcomes) mutable {
      told.set_value(outcomes.front());
    });
    return outcome.get();
  };
  for (Time pause = 1ms;; pause = std::min<Time>(2 * pause, 40ms)) {
    const ServerId known = std::exchange(*leader, kNobody);
    const Status sent =
        (known == kNobody ? AnyServer() : servers_[known]).Ask(send, kClientPatience);
    if (sent) break;
    if (HasCode(sent, Errc::kOutOfOrderSequence))
      Abort(fmt::format("lost: write {} finds a gap: {}", write.id, sent.error().message));
    SleepFor(Between({}, pause));
  }
  Acknowledge(write);
}

void Workload::Update() {
  const auto update = [this](Node& node) -> Status {
    const auto ends = TRY(TakeCut(node));
    Write& write = NewWrite("UPDATE", 0, 1 + Below(2));
    write.outcome = kRefused;
    for (const RowName& row : write.rows) {
      const std::optional<WriteId> found = TRY(LookUp(node, row.key));
      if (!found) return {};
      write.replaces[row.key] = *found;
    }
    const auto transaction = TRY(Stage(node, write));
    transaction->read_before = [&](const BucketId& bucket) { return ends.at(bucket); };
    write.outcome = kUnknown;
    return NoteOutcome(write, node.transactions().Commit(*transaction));
  };
  std::ignore = AnyServer().Ask(update, kClientPatience);
}

// Its label makes it safe to send again.
void Workload::LoadWithLabel() {
  Write& write = NewWrite("labelled load", 3, Below(3));
  write.padding = OneIn(8) ? kLargePadding : 0;
  write.label = fmt::format("label/{}", write.id);
  const auto load = [this, &write](Node& node) -> Status {
    const auto transaction = TRY(Stage(node, write));
    transaction->markers = {{*write.label, "loaded"}};
    transaction->expected = {{*write.label}};
    return node.transactions().Commit(*transaction);
  };
  for (size_t tries = 1 + Below(4); tries > 0 && write.visible == kNever; --tries) {
    const Status loaded = AnyServer().Ask(load, kClientPatience);
    if (loaded || HasCode(loaded, Errc::kInUse)) Acknowledge(write);
    if (HasCode(loaded, Errc::kUnfinished)) write.outcome = kCommitted;
  }
}

void Workload::LoadInTwoPhases() {
  Write& write = NewWrite("two-phase load", 3, Below(3));
  write.padding = OneIn(6) ? kLargePadding : 0;
  write.outcome = kRefused;
  const auto id = std::make_shared<int64_t>();
  const auto prepare = [this, &write, id](Node& node) -> Status {
    const auto transaction = TRY(Stage(node, write));
    doubtful_.push_back(*id = transaction->id());
    return node.transactions().Prepare(*transaction, Timestamp::max());
  };
  if (!AnyServer().Ask(prepare, kClientPatience)) return;
  std::erase(doubtful_, *id);
  SleepFor(Between({}, OneIn(8) ? Time(3s) : Time(5ms)));

  const bool commit = !OneIn(5);
  const auto decide = [id, commit](Node& node) -> Status {
    // If it is gone, an earlier request has decided it.
    const auto transaction = TRY(node.transactions().Resume(*id));
    if (!transaction) return {};
    return commit ? node.transactions().Commit(*transaction)
                  : node.transactions().Abort(*transaction);
  };
  write.started = Now();
  for (Status decided; !(decided = AnyServer().Ask(decide, kClientPatience));) {
    if (HasCode(decided, Errc::kDamaged)) Abort("lost: " + decided.error().message);
    SleepFor(50ms);
  }
  if (commit) Acknowledge(write);
}

// Several nodes run the one job at once, as they may after a failover.
void Workload::RunJob() {
  const auto run = [this](Node& node) -> Status {
    Transactions& transactions = node.transactions();
    const std::vector<Marker> claim = TRY(transactions.Claim("job"));
    const int64_t first = std::stoll(TRY(transactions.FindMarker(kJobPosition)).value_or("0"));
    for (int64_t step = first; step < first + 3; ++step) {
      Write& write = NewWrite("step of the job", 2, Below(2));
      write.step = step;
      const auto transaction = TRY(Stage(node, write));
      transaction->markers = {{kJobPosition, fmt::to_string(step + 1)}};
      transaction->expected = claim;
      TRY(NoteOutcome(write, transactions.Commit(*transaction)));
    }
    return {};
  };
  std::ignore = AnyServer().Ask(run, kClientPatience);
}

void Workload::Read() {
  const auto read = [this](Node& node) -> Status {
    if (OneIn(2)) return TakeCut(node).transform([](const auto&) {});
    return LookUp(node, static_cast<int64_t>(Below(key_count_))).transform([](const auto&) {});
  };
  std::ignore = AnyServer().Ask(read, kClientPatience / 10);
}

void Workload::Finish() {
  finishing_ = true;
  Wake(&rush_);
  for (Thread* client : clients_) Join(client);
  while (!std::ranges::all_of(servers_, &Server::idle)) SleepFor(50ms);
  const auto end = [this](Node& node) -> Status {
    for (const int64_t id : doubtful_) {
      if (const auto open = TRY(node.transactions().Resume(id)))
        TRY(node.transactions().Abort(*open));
    }
    // This comes after each transaction that is committed, in every bucket.
    for (const auto& table : tables_) TRY(node.transactions().Drain(*table->info));
    TRY(TakeCut(node));
    for (size_t key = 0; key < key_count_; ++key) TRY(LookUp(node, static_cast<int64_t>(key)));
    return {};
  };
  for (Status ended; !(ended = AnyServer().Ask(end)); SleepFor(100ms))
    spdlog::warn("the last requests have failed: {}", ended.error().message);
}

Result<FinalState> Workload::ReadFinalState() {
  FinalState state;
  const auto read_replicas = [&](Node& node) -> Status {
    for (const auto& table : tables_) {
      for (const BucketId& id :
           TRY(node.tables().PartitionsOfBuckets(*table->info)) | std::views::keys) {
        const auto replica = node.peers().FindReplica(id);
        if (!replica) continue;
        const std::vector<LoggedRow> log = TRY(ReadLog(**replica));
        if (state.logs.try_emplace(id, log).first->second != log)
          return Fail(Errc::kDamaged, "diverged: the replicas of bucket {} of {} differ", id.index,
                      table->info->path);
      }
    }
    return {};
  };
  for (Server& server : servers_) TRY(server.Ask(read_replicas));
  TRY(AnyServer().Ask([&](Node& node) -> Status {
    Transactions& transactions = node.transactions();
    state.job_position = std::stoll(TRY(transactions.FindMarker(kJobPosition)).value_or("0"));
    for (const Write& write : history_.writes) {
      if (write.label)
        state.labels[write.id] = TRY(transactions.FindMarker(*write.label)).has_value();
    }
    return {};
  }));
  return state;
}

}  // namespace freshet::simulation
