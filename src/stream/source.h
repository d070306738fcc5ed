#pragma once

#include <functional>
#include <stop_token>

#include "base/background.h"
#include "sql/sql.h"
#include "stream/directory.h"
#include "stream/records.h"

namespace freshet::stream {

// What sources and sinks work with. The references outlive them.
struct Context {
  Sql& sql;
  const Directory& directory;
  std::stop_token stop;
  // Whether a refused login or handshake is kBusy. Nobody waits for a query, which can try again.
  bool patient = false;
  std::vector<Marker> claim;  // What the transactions of a query expect.

  Catalog& catalog = sql.backend().catalog;
  AccessControl& access = sql.backend().access;
  Tables& tables = sql.backend().tables;
  Transactions& transactions = sql.backend().transactions;
  const Clock& clock = sql.backend().storage.clock;
};

struct ReadRequest {
  Positions from;
  std::optional<Positions> until;  // If set, only these are read.
  RowFormat format = RowFormat::kCompacted;
  size_t more_columns = 0;    // Nulls after the relation's own.
  bool with_key = false;      // Whether the first of those is a topic's key.
  bool raw = false;           // Whether a topic's records are left undecoded.
  bool skip_lost = false;     // Whether to go on where records have expired unread.
  bool follow_moves = false;  // Whether a delete that only moved its row is given as an update.
  ChangeReader::Start start = ChangeReader::Start::kHistory;  // Of a table.
  // If set, a table's large batches are first offered to this, and given as records only if it
  // returns false. The positions are then as they are for a Taker.
  ChangeVisitor take_columns;
};

// Reads a relation. Not thread-safe.
class Source {
 public:
  // Returns how many of the records it has taken. If not all, nothing more may be read. When it is
  // called, positions() are past no record that it has yet to take.
  using Taker = std::function<Result<size_t>(Chunk&)>;

  virtual ~Source() = default;

  // Reads a little, and waits no longer than that for it. Returns whether there was anything. After
  // a failure the positions may not be those of what was taken.
  virtual Result<bool> Read(Millis wait, const Taker& take) = 0;
  // Makes sure that what has been read outlasts a power cut.
  virtual Status Secure() { return {}; }
  // Where a topic's partitions ended when it was last heard from.
  [[nodiscard]] virtual Positions KnownEnds() const { return {}; }

  [[nodiscard]] const Positions& positions() const { return request_.from; }
  // Whether it has come to `until`.
  [[nodiscard]] bool done() const {
    return std::ranges::all_of(*request_.until, [&](const auto& end) {
      return end.second <=
             (request_.from.contains(end.first) ? request_.from.at(end.first) : Offset{});
    });
  }

 protected:
  explicit Source(ReadRequest request) : request_(std::move(request)) {}

  ReadRequest request_;
};

// The offsets that each partition or bucket now has.
struct Extents : std::map<StorageId, OffsetRange> {
  [[nodiscard]] Positions Side(Offset OffsetRange::* side) const {
    Positions positions;
    for (const auto& [partition, range] : *this) positions[partition] = range.*side;
    return positions;
  }
  [[nodiscard]] Positions begins() const { return Side(&OffsetRange::begin); }
  [[nodiscard]] Positions ends() const { return Side(&OffsetRange::end); }
};

// Fails with the relation's name if its table has been dropped.
Result<std::shared_ptr<const TableInfo>> TableOf(const Catalog& catalog, const Relation& relation);
// Those of buckets that have been written.
Result<Extents> ExtentsOfTable(const Context& context, const Relation& relation);
Result<Extents> ExtentsOfTopic(const Context& context, const Relation& relation);
Result<std::unique_ptr<Source>> OpenTableSource(const Context& context, const Relation& relation,
                                                ReadRequest request);
Result<std::unique_ptr<Source>> OpenTopicSource(const Context& context, const Relation& relation,
                                                ReadRequest request);

inline Result<Extents> ExtentsOf(const Context& context, const Relation& relation) {
  return (relation.in_topic() ? ExtentsOfTopic : ExtentsOfTable)(context, relation);
}
inline Result<std::unique_ptr<Source>> OpenSource(const Context& context, const Relation& relation,
                                                  ReadRequest request) {
  return (relation.in_topic() ? OpenTopicSource : OpenTableSource)(context, relation,
                                                                   std::move(request));
}

// Such as "topic clicks, partition 2, offset 17".
inline std::string PlaceOf(const Relation& relation, const Record& record) {
  return relation.in_topic() ? fmt::format("topic {}, partition {}, offset {}", relation.topic,
                                           record.partition.bucket, record.offset)
                             : fmt::format("table {}, bucket {}, offset {}", relation.path,
                                           record.partition.bucket, record.offset);
}

}  // namespace freshet::stream
