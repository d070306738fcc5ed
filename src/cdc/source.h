#pragma once

#include <optional>
#include <stop_token>

#include "cdc/file/spec.h"
#include "format/arena.h"

// What a pipeline needs of a database. What may pass fails with kBusy, and no error has a secret.
namespace freshet::cdc {

// A point between two transactions of the log, as the database spells it.
using Position = std::string;

struct Finding {
  std::string problem;
  std::string mend;  // A statement, or what else to do.
  bool fatal = true;
};

// The rows whose first key column is above `lower` and at most `upper`, as the database orders
// them. The bounds are in its own text.
struct KeyRange {
  // The SQL for it, or nothing if it has no bound. `below` is < or <=.
  [[nodiscard]] std::string Where(std::string_view quoted_key, std::string_view below,
                                  const auto& literal_of) const {
    std::string where;
    for (const auto& [bound, sign] : {std::pair(lower, std::string_view(">")), {upper, below}}) {
      if (bound)
        where += fmt::format(" {} {} {} {}", where.empty() ? "WHERE" : "AND", quoted_key, sign,
                             literal_of(*bound));
    }
    return where;
  }

  std::optional<std::string> lower;
  std::optional<std::string> upper;
};

class Receiver {
 public:
  virtual ~Receiver() = default;

  // The change's rows and their bytes are in this. Take() may clear it.
  virtual Arena& arena() = 0;
  virtual Status Take(const ShapePtr& shape, const Change& change) = 0;
  // Decides about a value that its column's type cannot hold. Unless it fails, that is a null.
  virtual Status Excuse(const ShapePtr& shape, size_t column, const Error& why) = 0;
};

class Follower : public Receiver {
 public:
  // The tables that are being followed. Null if it is none of them.
  [[nodiscard]] virtual ShapePtr Find(const TableName& name) const = 0;
  [[nodiscard]] virtual std::vector<ShapePtr> All() const = 0;
  // Whether the transaction's changes to the table may count. If not, they need not be given.
  virtual bool Wants(const TableName& name) = 0;
  // The table has been made, or altered.
  virtual Status Define(const ShapePtr& shape) = 0;
  virtual Status Truncate(const ShapePtr& shape) = 0;
  virtual Status Drop(const ShapePtr& shape) = 0;
  // There may be a table whose rows the log does not have.
  virtual void Discover() = 0;
  virtual void Notice(const std::string& text) = 0;
};

// Reads the committed transactions in their order. Not thread-safe.
class Log {
 public:
  virtual ~Log() = default;

  // Reads no further than the end of a transaction. Returns false if nothing came for that long.
  virtual Result<bool> Read(Millis wait) = 0;
  [[nodiscard]] virtual bool in_transaction() const = 0;
  // After the last whole transaction, and when that was committed.
  [[nodiscard]] virtual Position position() const = 0;
  [[nodiscard]] virtual Timestamp time() const = 0;
  // Whether the transaction that is being read comes before that point.
  virtual bool Precedes(const Position& point) = 0;
  virtual bool Reached(const Position& point) = 0;
  // Lets the database forget what comes before position().
  virtual Status Confirm() { return {}; }
};

// Tables as they were at one point. Each reader is for one thread at a time.
class Snapshot {
 public:
  virtual ~Snapshot() = default;

  // The upper bound of about the first `rows` rows of the range. None if it has no more than those,
  // or cannot be split.
  virtual Result<std::optional<std::string>> Split(size_t reader, const Shape& shape,
                                                   const KeyRange& range, int64_t rows) = 0;
  virtual Status Read(size_t reader, const ShapePtr& shape, const KeyRange& range,
                      Receiver& receiver) = 0;

  Position position;  // Empty for a pipeline that does not follow the log.
  std::map<TableName, ShapePtr> tables;
  std::map<TableName, int64_t> estimated_rows;
};

// Not thread-safe. It outlives what it opens.
class Source {
 public:
  virtual ~Source() = default;

  // Changes nothing.
  virtual Result<std::vector<Finding>> Check() = 0;
  // Those that the patterns match now.
  virtual Result<std::vector<ShapePtr>> Tables() = 0;
  // Has the database log the tables' changes. Fails unless it still has all those from `saved` on,
  // for the tables that are `known`.
  virtual Status Prepare(const std::optional<Position>& saved, std::span<const ShapePtr> known) = 0;
  // For a startup mode without a snapshot.
  virtual Result<Position> Start() = 0;
  // It lacks the tables that no longer exist.
  virtual Result<std::unique_ptr<Snapshot>> OpenSnapshot(const std::set<TableName>& tables,
                                                         size_t readers) = 0;
  virtual Result<std::unique_ptr<Log>> OpenLog(const Position& from, Follower& follower) = 0;

  // Whether a value of the first key column is within that upper bound.
  virtual Result<bool> AtMost(const Shape& shape, const Value& value, const std::string& bound) = 0;
  // Gives the absent values of `row` what its key has now, if it still has a row.
  virtual Status Reread(const Shape& /*shape*/, std::span<Value> /*row*/, Arena& /*arena*/) {
    return {};
  }
  // Removes what Prepare() and the others have made in the database.
  virtual Status Release() { return {}; }
};

// The spec outlives it. Once stopped, its calls fail.
Result<std::unique_ptr<Source>> OpenPostgres(const Spec& spec, const std::stop_token& stop);
Result<std::unique_ptr<Source>> OpenMysql(const Spec& spec, const std::stop_token& stop);

inline Result<std::unique_ptr<Source>> OpenSource(const Spec& spec, const std::stop_token& stop) {
  return (spec.source.Text("type") == "postgres" ? OpenPostgres : OpenMysql)(spec, stop);
}

}  // namespace freshet::cdc
