// Labelled loads, compactions and rollups against a model, on a disk that halts, loses power, fills
// up and fails syncs.
//
// Each table has one client that sends a load again under its label until it is acknowledged. So a
// table must always hold what was acknowledged, and all or none of the load that is in doubt.

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>
#include <random>

#include "lake/lake.h"
#include "load/stream_load.h"
#include "sql/kept_output.h"
#include "testing/matchers.h"
#include "testing/seeds.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;
using Rows = std::multimap<int64_t, int64_t>;  // Each id with the number of its load.

constexpr int kSteps = 120;
constexpr uint64_t kPlenty = uint64_t{1} << 40;
constexpr auto kDefinitions = R"(
  CREATE TABLE log (id INT, load INT, side INT, filling STRING) PARTITIONED BY (side)
    WITH ('bucket.num' = '2', 'bucket.key' = 'id', 'table.log.ttl' = '1h');
  CREATE TABLE keyed (id INT PRIMARY KEY, load INT, side INT, filling STRING)
    WITH ('bucket.num' = '3');
  ALTER TABLE log ADD ROLLUP a (load, min(id));
  ALTER TABLE keyed ADD ROLLUP b (load, min(id)))";

struct PendingLoad {
  std::string label;
  std::string body;
  Rows after;
  bool two_phase = false;
  std::optional<int64_t> prepared;
};

struct ModelTable {
  std::string name;
  Rows rows;
  std::optional<PendingLoad> pending;
  std::optional<std::pair<Timestamp, Rows>> past;
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_(seed), sim_(seed) {
    sim_.settings.durability = seed % 4 == 3 ? Durability::kOs : Durability::kSync;
    sim_.settings.segment_bytes = Chance(2) ? 2'000 : 10'000'000;
    sim_.settings.label_retention = std::chrono::days(1000);
    Must(Open());
    Must(Select(kDefinitions));
  }

  void Run() {
    for (int step = 0; step < kSteps && !testing::Test::HasFailure(); ++step) {
      Step();
      if (Hurt() && Chance(sim_.disk.halted() ? 1 : 4)) Restart();
    }
    Restart();
    for (ModelTable& table : tables_) {
      for (int phase = 0; phase < 2 && table.pending; ++phase) Send(table);
      EXPECT_FALSE(table.pending);
      Must(Select("ADMIN COMPACT TABLE " + table.name));
      Verify(table);
    }
    ExpectNoStrayFiles();
  }

 private:
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  bool Chance(uint64_t one_in) { return Below(one_in) == 0; }
  [[nodiscard]] bool Hurt() const { return sim_.disk.halted() || sim_.disk.sync_has_failed(); }

  Status Open() {
    TRY(sim_.Open());
    lake_ = TRY(Lake::Open(sim_.node->backend()));
    sql_ = TRY(Sql::Open(sim_.node->backend(), *lake_));
    loads_ = TRY(Loads::Open(*sql_, "host"));
    return {};
  }

  Result<nlohmann::json> Select(const std::string& text) {
    SqlSession session;
    KeptOutput output(ResultFormat::kJson);
    TRY(sql_->Run(session, text, output));
    return nlohmann::json::parse(output.text)["rows"];
  }

  void Step() {
    ModelTable& table = tables_[Below(tables_.size())];
    sim_.clock.Advance(1ms);
    const uint64_t roll = Below(100);
    if (roll < 45) {
      Send(table);
    } else if (roll < 57) {
      const char* kind = std::array{"due", "cumulative", "base"}[Below(3)];
      Excuse(Select(fmt::format("ADMIN COMPACT TABLE {} WHERE TYPE = {}", table.name, kind)));
    } else if (roll < 69) {
      sim_.clock.Advance(std::array{10ms, 6'000ms, 2'000'000ms}[Below(3)]);
      sim_.node->Maintain();
      Excuse(sim_.node->rowset_builder().Run(&sql_->companions()));
      Excuse(sim_.node->transactions().Sweep());
    } else if (roll < 76) {
      Verify(table);
    } else if (roll < 88) {
      sim_.disk.HaltAfter(static_cast<int>(Below(60)));
    } else if (roll < 91) {
      sim_.disk.FailSyncAfter(static_cast<int>(Below(12)));
    } else if (roll < 93) {
      cramped_ = true;
      sim_.disk.SetFreeBytes(Below(Chance(2) ? 2'000 : 500'000));
    } else {
      sim_.disk.SetFreeBytes(kPlenty);
    }
  }

  // A step may fail only because of a fault that the test has caused.
  void Excuse(const std::string& failure) { EXPECT_TRUE(Hurt() || cramped_) << failure; }
  template <typename T>
  void Excuse(const Result<T>& result) {
    if (!result) Excuse(result.error().message);
  }

  PendingLoad MakeLoad(const ModelTable& table) {
    const int64_t number = ++load_count_;
    PendingLoad load{.label = std::to_string(number), .after = table.rows, .two_phase = Chance(3)};
    // The largest are staged in a file, and not in their commit record.
    const size_t filling = Chance(8) ? 60'000 : 5;
    for (uint64_t left = 1 + Below(12); left > 0; --left) {
      const auto id = static_cast<int64_t>(Below(40));
      const bool removes = table.name == "keyed" && Chance(4);
      load.body += fmt::format("{}\t{}\t{}\t", id, number, Below(3));
      for (size_t i = 0; i < filling; ++i) load.body += static_cast<char>('0' + Below(40));
      load.body += removes ? "\t1\n" : "\t0\n";
      if (table.name == "keyed") load.after.erase(id);
      if (!removes) load.after.emplace(id, number);
    }
    return load;
  }

  // Does the next phase of the table's load.
  void Send(ModelTable& table) {
    if (!table.pending) table.pending = MakeLoad(table);
    PendingLoad& load = *table.pending;
    LoadRequest request{.path = {"fluss", table.name}};
    bool done = false;
    if (load.prepared) {
      request.headers = {{"txn_operation", "commit"}, {"txn_id", std::to_string(*load.prepared)}};
      const std::string reply = DecideLoad(*loads_, request);
      done = reply.contains("successfully") || reply.contains("is already visible");
      EXPECT_FALSE(reply.contains("not found"));
      if (!done) Excuse(reply);
    } else {
      request.headers = {{"label", load.label},
                         {"hidden_columns", std::string(kDeleteSignColumn)},
                         {"two_phase_commit", load.two_phase ? "true" : "false"}};
      size_t sent = 0;
      const auto body = [&](std::span<char> into) {
        const size_t count = load.body.copy(into.data(), into.size(), sent);
        return sent += count, count;
      };
      const auto reply = nlohmann::json::parse(StreamLoad(*loads_, request, body));
      const bool taken = reply["Status"] == "Success" || reply.contains("ExistingJobStatus");
      if (!taken) Excuse(reply.dump());
      std::optional<Labels::Use> use;
      if (taken) use = loads_->labels().FindLabel("fluss", load.label).value_or(std::nullopt);
      if (use && load.two_phase) load.prepared = use->transaction;
      done = taken && !load.two_phase;
    }
    if (!done) return;
    table.rows = std::move(load.after);
    table.pending.reset();
    if (!table.past || Chance(4)) table.past = {sim_.clock.Now(), table.rows};
  }

  void Verify(ModelTable& table) {
    SCOPED_TRACE(table.name);
    const auto found = Select("SELECT id, load FROM " + table.name + " ORDER BY ALL");
    Excuse(found);
    if (!found) return;
    const bool may_have_pending =
        table.pending && (!table.pending->two_phase || table.pending->prepared);
    // What a query has seen stays.
    if (may_have_pending && *found == nlohmann::json(table.pending->after))
      table.rows = table.pending->after;
    ASSERT_EQ(*found, nlohmann::json(table.rows));

    std::map<int64_t, int64_t> least;
    for (const auto& [id, load] : table.rows) least.try_emplace(load, id);
    Expect("SELECT load, min(id) FROM " + table.name + " GROUP BY 1 ORDER BY 1", least);
    if (table.past && sim_.clock.Now() - table.past->first < 1min) {
      Expect(fmt::format("SELECT id, load FROM {} AT (TIMESTAMP => '{:%F %T}') ORDER BY ALL",
                         table.name, table.past->first),
             table.past->second);
    }
  }

  void Expect(const std::string& query, const nlohmann::json& expected) {
    const auto found = Select(query);
    Excuse(found);
    EXPECT_EQ(found.value_or(expected), expected) << query;
  }

  void ExpectNoStrayFiles() {
    Must(sim_.node->transactions().Sweep());
    EXPECT_THAT(Must(sim_.disk.List("/srv/data/staged")), testing::IsEmpty());
    std::set<std::string> known;
    for (const auto& bucket : sim_.node->buckets().All()) {
      const auto graph = sim_.node->rowsets().Of(bucket->id().storage());
      for (const auto& rowset : graph->all()) known.insert(rowset->meta.id);
    }
    for (const std::string& owner : Must(sim_.disk.List("/srv/data/rowsets"))) {
      for (const std::string& name : Must(sim_.disk.List("/srv/data/rowsets/" + owner))) {
        EXPECT_TRUE(known.contains(name.substr(0, name.find('.')))) << name;
      }
    }
  }

  // Recovery can be cut short too.
  void Restart() {
    cramped_ = false;
    for (bool hurt = true; hurt;) {
      sim_.disk.HaltAfter(0);
      loads_.reset();
      sql_.reset();
      lake_.reset();
      sim_.node.reset();
      if (!Chance(4)) sim_.disk.CutPower();
      sim_.disk.Revive();
      sim_.disk.SetFreeBytes(kPlenty);
      if (Chance(4)) sim_.disk.HaltAfter(static_cast<int>(Below(100)));
      const Status opened = Open();
      hurt = Hurt();
      sim_.disk.Revive();
      if (!hurt) Must(opened);
    }
    for (ModelTable& table : tables_) Verify(table);
  }

  std::mt19937_64 random_;
  SimNode sim_;
  std::unique_ptr<Lake> lake_;
  std::unique_ptr<Sql> sql_;
  std::unique_ptr<Loads> loads_;
  std::array<ModelTable, 2> tables_{{{"log"}, {"keyed"}}};
  int64_t load_count_ = 0;
  bool cramped_ = false;  // Whether the disk has been short of room since the last start.
};

TEST(LoadCrash, ALabelIsAppliedWholeAndOnceThroughEveryCompaction) {
  for (const uint64_t seed : Seeds(8) | std::views::take(100)) {
    SCOPED_TRACE(fmt::format("FRESHET_TEST_SEED={}", seed));
    ASSERT_NO_THROW(Simulation(seed).Run());
    if (HasFailure()) return;
  }
}

}  // namespace
}  // namespace freshet
