#include <chrono>
#include <thread>

#include "loadgen/events.h"
#include "loadgen/remote_table.h"
#include "loadgen/work.h"

namespace freshet::loadgen {

Result<Figures> Tier(const Options& options) {
  using namespace std::chrono_literals;
  RemoteTable table =
      TRY(RemoteTable::Open(options.port, options.table, EventTable(false, options.buckets)));
  const int64_t records = TRY(table.CountRecords());
  const auto coordinator = TRY(Connection::Open("127.0.0.1", options.port));
  pb::AlterTableRequest alter;
  alter.mutable_path()->set_database("fluss");
  alter.mutable_path()->set_table(options.table);
  alter.set_ignore_if_missing(false);
  // Fluss's job cuts a round short once it has outlasted the freshness.
  for (const auto& [name, value] :
       {std::pair("table.datalake.enabled", "true"), {"table.datalake.freshness", "20s"}}) {
    pb::SettingChange& change = *alter.add_changes();
    change.set_name(name);
    change.set_value(value);
    change.set_kind(0);
  }
  pb::GetLakeSnapshotRequest ask;
  *ask.mutable_path() = alter.path();

  Figures figures = TRY(Measure([&]() -> Status {
    TRY(coordinator->Call<pb::Empty>(ApiKey::kAlterTable, alter));
    for (const auto deadline = std::chrono::steady_clock::now() + 20min;
         std::chrono::steady_clock::now() < deadline;) {
      int64_t tiered = 0;
      if (const auto snapshot =
              coordinator->Call<pb::GetLakeSnapshotResponse>(ApiKey::kGetLakeSnapshot, ask)) {
        for (const auto& bucket : snapshot->buckets()) tiered += bucket.offset();
      }
      if (tiered == records) return {};
      std::this_thread::sleep_for(500ms);
    }
    return Fail(Errc::kTimedOut, "table {} has not been tiered", options.table);
  }));
  figures["records"] = static_cast<double>(records);
  return figures;
}

}  // namespace freshet::loadgen
