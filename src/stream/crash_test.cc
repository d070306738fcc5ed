// A query from table to table, on a disk that halts, loses power and fails syncs. The sink must
// always hold just the source's rows before the positions that it has committed.

#include <random>

#include "format/batch_records.h"
#include "lake/lake.h"
#include "sql/kept_output.h"
#include "stream/flow.h"
#include "testing/matchers.h"
#include "testing/seeds.h"
#include "testing/sim_node.h"

namespace freshet::stream {
namespace {

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_(seed), sim_(seed) {
    sim_.settings.durability = seed % 2 == 0 ? Durability::kOs : Durability::kSync;
    Open();
    SqlSession session;
    KeptOutput output(ResultFormat::kJson);
    Must(sql_->Run(session,
                   "CREATE TABLE a (id INT) WITH ('bucket.num' = '2'); CREATE TABLE b (id INT) "
                   "DISTRIBUTED BY (id) INTO 3 BUCKETS",
                   output));
    query_.source = Relation::Of(*Must(sim_.node->catalog().GetTable(TablePath{"fluss", "a"})));
    query_.sink = Relation::Of(*Must(sim_.node->catalog().GetTable(TablePath{"fluss", "b"})));
    plan_ = Must(Plan::Make(*sql_, query_));
  }

  void Run() {
    for (int life = 0; life < 8 && !testing::Test::HasFailure(); ++life) {
      if (random_() % 4 == 0) {
        sim_.disk.FailSyncAfter(static_cast<int>(random_() % 10));
      } else {
        sim_.disk.HaltAfter(static_cast<int>(random_() % 80));
      }
      std::ignore = Work(6);
      sim_.disk.HaltAfter(0);
      Close();
      sim_.disk.CutPower();
      Open();
      const Progress saved =
          Must(ProgressMarker(sim_.node->transactions(), query_.id, {}).Load()).confirmed;
      for (const auto& [bucket, position] : saved.positions)
        ASSERT_LE(position, Must(ExtentsOfTable(context(), query_.source))[bucket].end);
      EXPECT_EQ(IdsOf(query_.sink, {}), IdsOf(query_.source, saved.positions));
    }
    Must(Work(1));
    EXPECT_EQ(IdsOf(query_.sink, {}), IdsOf(query_.source, {}));
    EXPECT_FALSE(IdsOf(query_.sink, {}).empty());
  }

 private:
  void Open() {
    Must(sim_.Open());
    lake_ = Must(Lake::Open(sim_.node->backend()));
    sql_ = Must(Sql::Open(sim_.node->backend(), *lake_));
    directory_.emplace(sim_.node->backend());
  }

  void Close() {
    sql_.reset();
    lake_.reset();
    sim_.node.reset();
  }

  Context context() { return {*sql_, *directory_}; }

  // As a client does it, outside any transaction.
  Status Append() {
    const auto bucket = TRY(sim_.node->buckets().Find(
        {query_.source.table, std::nullopt, static_cast<int32_t>(random_() % 2)}));
    const auto table = bucket->table();
    BatchBuilder batch(table->format, SIZE_MAX);
    for (uint64_t left = 1 + random_() % 3000; left > 0; --left)
      TRY(batch.Add(ChangeType::kAppend, "", std::array{Value::Number(next_id_++)}));
    TRY(bucket->writer().Append(batch.Finish({}).second));
    return sim_.settings.durability == Durability::kSync
               ? sim_.node->committer().CommitNow({bucket})
               : Status();
  }

  Status Work(int commits) {
    job::Allowance allowance(sim_.node->supervisor().memory(), 0);
    const auto sink = TRY(OpenTableSink(context(), query_, allowance));
    const Progress start = TRY(sink->Recover());
    const auto flow = TRY(Flow::Open(*sql_, query_.source, plan_, sink->format(), *sink, {}));
    const auto source = TRY(OpenSource(context(), query_.source, flow->Request(start.positions)));
    for (; commits > 0; --commits) {
      TRY(Append());
      while (TRY(source->Read({}, [&](Chunk& chunk) { return flow->Take(chunk); }))) {
      }
      TRY(source->Secure());
      TRY(sink->Commit({source->positions()}, {}));
    }
    return {};
  }

  std::multiset<int64_t> IdsOf(const Relation& relation, std::optional<Positions> until) {
    std::multiset<int64_t> ids;
    const auto source = Must(OpenSource(context(), relation, {.until = std::move(until)}));
    const auto note = [&](Chunk& chunk) {
      for (const Value& id : chunk.values) ids.insert(id.number);
      return chunk.size();
    };
    while (Must(source->Read({}, note))) {
    }
    return ids;
  }

  std::mt19937_64 random_;
  SimNode sim_;
  std::unique_ptr<Lake> lake_;
  std::unique_ptr<Sql> sql_;
  std::optional<Directory> directory_;
  QueryDefinition query_{.id = "q", .select = "SELECT * FROM a PARTITION BY id"};
  Plan plan_;
  int64_t next_id_ = 0;
};

TEST(StreamCrashTest, NoRowIsLostOrDoubled) {
  for (const uint64_t seed : Seeds(8)) {
    SCOPED_TRACE(seed);
    Simulation(seed).Run();
  }
}

}  // namespace
}  // namespace freshet::stream
