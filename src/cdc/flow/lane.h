#pragma once

#include "cdc/flow/outlet.h"
#include "cdc/flow/recent_rows.h"

namespace freshet::cdc {

// Carries one reader's changes through the transforms, routes and writers into the sink, as one
// transaction after another. Not thread-safe. After a failure it is of no further use.
class Lane final : public Receiver {
 public:
  // A snapshot's tables may be newer than the log's, so what they do to the sink is not final.
  enum class Role : uint8_t { kSnapshot, kLog };

  // The job outlives it.
  Lane(Job& job, Role role)
      : job_(job),
        role_(role),
        allowance_(job.memory, kBacklogBytes),
        shares_(job.spec.parallelism) {}

  Arena& arena() override { return arena_; }
  Status Take(const ShapePtr& shape, const Change& change) override;
  Status Excuse(const ShapePtr& shape, size_t column, const Error& why) override;

  // Readies the sink for this version of the table, as its first change would.
  Status Open(const ShapePtr& shape) {
    return FlowOf(shape).transform([](const Flow*) {});
  }
  Status Truncate(const ShapePtr& shape);
  // Call it right after a commit.
  void Close(const TableName& table);

  // The changes that it has taken since the last commit.
  [[nodiscard]] int64_t taken() const { return taken_; }
  // Hands all of them to the sink. Without markers, they may take effect or not.
  Status Flush();
  // `advance` changes the progress to what the changes stand for, under the job's lock.
  Status Commit(const std::function<void(Progress&)>& advance);

  // Gives back the memory of a lane that has nothing to do.
  void Rest() { allowance_.EndTransaction(job_.stop); }

 private:
  // What it holds with a backlog: a batch in its several forms, and its sink's buffer.
  static constexpr uint64_t kBacklogBytes = 12 << 20;

  struct Flow {
    ShapePtr shape;
    uint64_t hash;
    Transform transform;
    std::vector<Outlet> outlets;
  };

  Result<Flow*> FlowOf(const ShapePtr& shape);
  Result<std::unique_ptr<Flow>> MakeFlow(const ShapePtr& shape);
  // Gives the absent values of `row` those that the key of `old` had.
  Status Complete(Flow& flow, std::span<const Value> old, std::span<Value> row, bool deleted);
  Status Queue(Flow& flow, const Change& change);
  // Leaves the arena as it is.
  Status Pass();
  Status Share(Outlet& outlet, const Change& change);
  Status Write();
  SinkTransaction& transaction();

  Job& job_;
  const Role role_;
  job::Allowance allowance_;
  std::map<TableName, std::unique_ptr<Flow>> flows_;
  std::vector<std::unique_ptr<Flow>> replaced_;  // The transaction may still use these.
  Flow* last_ = nullptr;

  Arena arena_;
  std::vector<std::pair<Flow*, Change>> queued_;
  size_t queued_rows_ = 0;
  std::vector<std::vector<Outgoing>> shares_;
  std::unique_ptr<SinkTransaction> transaction_;
  int64_t taken_ = 0;
  RecentRows recent_;
  // The writer of each key since the last drain, where a strategy moves keys.
  boost::unordered_flat_map<uint64_t, size_t> writer_of_;
  std::set<Outlet*> counted_;
};

}  // namespace freshet::cdc
