#pragma once

#include <optional>
#include <string>

#include "job/table_writer.h"
#include "transaction/change_reader.h"

namespace freshet::stream {

// A topic's partitions are buckets whose owner is 0.
using Positions = ChangeReader::Positions;

struct Counts {
  int64_t read = 0;
  int64_t written = 0;
  int64_t skipped = 0;  // Those that the sink lacks for another reason than WHERE.
};

// How far a query has come.
struct Progress {
  Positions positions;
  Counts counts;
  int64_t sequence = 0;  // Of its last Kafka transaction.
};

// The marker that holds a query's progress.
class ProgressMarker {
 public:
  struct Saved {
    Progress confirmed;
    std::optional<Progress> pending;  // It holds if Kafka has committed its transaction.
    // The prepared transaction with the changes to the state that go with `pending`.
    std::optional<int64_t> prepared;
  };

  // The transactions outlive it. What it commits expects `claim`, which the query's supervisor has
  // made before anything is learnt of how far the query has come.
  ProgressMarker(Transactions& transactions, const std::string& query, Positions start,
                 std::vector<Marker> claim = {})
      : transactions_(transactions),
        key_("stream/" + query),
        start_(std::move(start)),
        writer_(transactions, std::move(claim)) {}

  [[nodiscard]] Result<Saved> Load() const;
  // What is added there is committed by the next Save().
  job::TableWriter& writer() { return writer_; }
  Status Save(const Saved& saved, std::span<const Part> state = {});
  // Saves it, and makes the changes to the state durable without applying them. Returns the id of
  // their transaction, which is saved as `prepared`.
  Result<int64_t> Prepare(Saved saved, std::span<const Part> state);
  // Commits or aborts that transaction, and with it saves the progress.
  Status Decide(int64_t prepared, bool commit, const Progress& progress);
  Status Remove();

 private:
  [[nodiscard]] Marker Make(const Saved& saved) const;

  Transactions& transactions_;
  std::string key_;
  Positions start_;
  job::TableWriter writer_;
};

}  // namespace freshet::stream
