// A pipeline from a model of a database, on a disk that halts, loses power and fails syncs. The
// database goes on changing between the lives of one snapshot.

#include <random>

#include "cdc/run/attempt.h"
#include "lake/lake.h"
#include "sql/kept_output.h"
#include "testing/matchers.h"
#include "testing/seeds.h"
#include "testing/sim_node.h"

namespace freshet::cdc {
namespace {

using Rows = std::multimap<int64_t, int64_t>;

// Table 0 has a key, and table 1 has none.
struct Model {
  struct Entry {
    size_t table;
    std::optional<std::pair<int64_t, int64_t>> before;
    std::optional<std::pair<int64_t, int64_t>> after;
  };

  void Transact(std::mt19937_64& random) {
    std::array<Rows, 2> rows = states.back();
    std::vector<Entry>& entries = log.emplace_back();
    for (uint64_t left = 1 + random() % 4; left > 0; --left) {
      const auto key = static_cast<int64_t>(random() % 60);
      Entry& entry = entries.emplace_back(random() % 2);
      Rows& table = rows[entry.table];
      if (entry.table == 0 && table.contains(key)) entry.before = *table.find(key);
      if (entry.before) table.erase(key);
      const int64_t next = random() % 4 == 0 && !table.contains(59 - key) ? 59 - key : key;
      if (!entry.before || random() % 4 != 0) entry.after = *table.emplace(next, ++version);
    }
    states.push_back(std::move(rows));
  }

  std::array<ShapePtr, 2> shapes{
      std::make_shared<Shape>(Shape{{"", "db", "keyed"}, {{"id"}, {"v"}}, {}, {0}}),
      std::make_shared<Shape>(Shape{{"", "db", "plain"}, {{"id"}, {"v"}}})};
  std::vector<std::vector<Entry>> log;
  std::vector<std::array<Rows, 2>> states{{}};  // Before each transaction, and after the last.
  int64_t version = 0;
  size_t confirmed = 0;
};

std::span<Value> RowOf(const std::optional<std::pair<int64_t, int64_t>>& row, Arena& arena) {
  const std::span<Value> values = arena.Nulls(row ? 2 : 0);
  if (row)
    std::ranges::copy(std::array{Value::Number(row->first), Value::Number(row->second)},
                      values.begin());
  return values;
}

struct ModelSnapshot final : Snapshot {
  [[nodiscard]] auto Within(const Shape& shape, const KeyRange& range) const {
    const Rows& all = rows[shape.key.empty() ? 1 : 0];
    return std::ranges::subrange(
        range.lower ? all.upper_bound(std::stoll(*range.lower)) : all.begin(),
        range.upper ? all.upper_bound(std::stoll(*range.upper)) : all.end());
  }
  Result<std::optional<std::string>> Split(size_t /*reader*/, const Shape& shape,
                                           const KeyRange& range, int64_t count) override {
    const auto within = Within(shape, range);
    if (std::ranges::distance(within) <= count) return std::nullopt;
    return fmt::to_string(std::next(within.begin(), count - 1)->first);
  }
  Status Read(size_t /*reader*/, const ShapePtr& shape, const KeyRange& range,
              Receiver& receiver) override {
    for (const auto& row : Within(*shape, range))
      TRY(receiver.Take(shape, {Op::kInsert, {}, RowOf(row, receiver.arena())}));
    return {};
  }

  std::array<Rows, 2> rows;
};

// It stops the pipeline once that has confirmed all.
struct ModelLog final : Log {
  ModelLog(Model& model, size_t from, Follower& follower, std::stop_source stop)
      : model(model), next(from), follower(follower), stop(std::move(stop)) {}

  Result<bool> Read(Millis /*wait*/) override {
    if (next == model.log.size()) return false;
    for (const auto& [table, before, after] : model.log[next]) {
      const Op changed = after ? Op::kUpdate : Op::kDelete;
      TRY(follower.Take(model.shapes[table],
                        {before ? changed : Op::kInsert, RowOf(before, follower.arena()),
                         RowOf(after, follower.arena())}));
    }
    ++next;
    return true;
  }
  [[nodiscard]] bool in_transaction() const override { return false; }
  [[nodiscard]] Position position() const override { return fmt::to_string(next); }
  [[nodiscard]] Timestamp time() const override { return {}; }
  bool Precedes(const Position& point) override { return next < std::stoul(point); }
  bool Reached(const Position& point) override { return !Precedes(point); }
  Status Confirm() override {
    model.confirmed = next;
    if (next == model.log.size()) stop.request_stop();
    return {};
  }

  Model& model;
  size_t next;
  Follower& follower;
  std::stop_source stop;
};

struct ModelSource final : Source {
  explicit ModelSource(Model& model) : model(model) {}

  Result<std::vector<Finding>> Check() override { return {}; }
  Result<std::vector<ShapePtr>> Tables() override {
    return std::vector(std::from_range, model.shapes);
  }
  Status Prepare(const std::optional<Position>& saved,
                 std::span<const ShapePtr> /*known*/) override {
    EXPECT_GE(std::stoul(saved.value_or("0")), model.confirmed);
    return {};
  }
  Result<Position> Start() override { return fmt::to_string(model.log.size()); }
  Result<std::unique_ptr<Snapshot>> OpenSnapshot(const std::set<TableName>& tables,
                                                 size_t /*readers*/) override {
    auto snapshot = std::make_unique<ModelSnapshot>();
    snapshot->position = *Start();
    snapshot->rows = model.states.back();
    for (const ShapePtr& shape : model.shapes) {
      if (tables.contains(shape->name)) snapshot->tables[shape->name] = shape;
    }
    return snapshot;
  }
  Result<std::unique_ptr<Log>> OpenLog(const Position& from, Follower& follower) override {
    return std::make_unique<ModelLog>(model, std::stoul(from), follower, stop);
  }
  Result<bool> AtMost(const Shape& /*shape*/, const Value& value,
                      const std::string& bound) override {
    return value.number <= std::stoll(bound);
  }

  Model& model;
  std::stop_source stop;
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed)
      : random_(seed),
        sim_(seed),
        spec_(Must(Spec::Parse(
            fmt::format(
                "source: {{type: mysql, hostname: h, username: u, tables: db.\\.*, "
                "scan.incremental.snapshot.chunk.size: 3}}\n"
                "sink: {{type: fluss, bucket.num: 'db.keyed:3'}}\n"
                "pipeline: {{parallelism: {}, {}}}",
                1 + seed % 3,
                seed % 2 == 0 ? "name: n" : "partitioning: {strategy: COLUMNS, columns: v}"),
            nullptr))) {
    sim_.settings.durability = seed % 4 < 2 ? Durability::kOs : Durability::kSync;
    Open();
  }

  void Run() {
    for (int life = 0; life < 10 && !testing::Test::HasFailure(); ++life) {
      for (int i = life == 0 ? 100 : 20; i > 0; --i) model_.Transact(random_);
      if (random_() % 4 == 0) {
        sim_.disk.FailSyncAfter(static_cast<int>(random_() % 10));
      } else {
        sim_.disk.HaltAfter(static_cast<int>(random_() % 80));
      }
      std::ignore = Work();
      sim_.disk.HaltAfter(0);
      sql_.reset();
      lake_.reset();
      sim_.node.reset();
      sim_.disk.CutPower();
      Open();
      const Progress progress = Must(Progress::Load(sim_.node->transactions(), "id"));
      if (progress.position && std::ranges::all_of(progress.tables(), [](const auto& table) {
            return table.second.pieces.empty();
          }))
        ExpectState(std::stoul(*progress.position));
    }
    Must(Work());
    ExpectState(model_.log.size());
  }

 private:
  void Open() {
    Must(sim_.Open());
    lake_ = Must(Lake::Open(sim_.node->backend()));
    sql_ = Must(Sql::Open(sim_.node->backend(), *lake_));
  }

  Status Work() {
    ModelSource source(model_);
    Monitor monitor("n", std::make_shared<job::Monitor>());
    Following following{.most_together = 3};
    return Attempt(*sql_, source,
                   {sql_->backend(), spec_, {}, monitor, nullptr, source.stop.get_token()}, "id",
                   following);
  }

  void ExpectState(size_t position) {
    for (const auto& [shape, rows] : std::views::zip(model_.shapes, model_.states[position])) {
      std::string wanted = "id,v\n";
      for (const auto& [id, value] : rows) wanted += fmt::format("{},{}\n", id, value);
      SqlSession session;
      KeptOutput output(ResultFormat::kCsv);
      Must(sql_->Run(session, fmt::format("FROM {} ORDER BY ALL", shape->name), output));
      EXPECT_EQ(output.text, wanted) << format_as(shape->name) << " at " << position;
    }
  }

  std::mt19937_64 random_;
  SimNode sim_;
  const Spec spec_;
  Model model_;
  std::unique_ptr<Lake> lake_;
  std::unique_ptr<Sql> sql_;
};

TEST(PipelineCrashTest, TheTablesAreTheSourcesAtTheCommittedPosition) {
  for (const uint64_t seed : Seeds(6)) {
    SCOPED_TRACE(seed);
    Simulation(seed).Run();
  }
}

}  // namespace
}  // namespace freshet::cdc
