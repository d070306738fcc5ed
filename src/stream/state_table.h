#pragma once

#include <boost/unordered/unordered_node_map.hpp>

#include "format/key_codec.h"
#include "job/memory.h"
#include "stream/source.h"

namespace freshet::stream {

// A query's state: a map of bytes in a hidden keyed table. Changes are held here until they are
// committed with the query's progress, and reads see them. Not thread-safe.
class StateTable {
 public:
  // Opens the query's table, or makes it. The caller has claimed the query and recovered its sink.
  // The references outlive it.
  static Result<std::unique_ptr<StateTable>> Open(const Context& context, RowKeeper& rows,
                                                  job::Allowance& allowance,
                                                  const QueryDefinition& query);

  // Whether it has been built up to the query's position. From then on the two move together.
  [[nodiscard]] bool complete() const { return complete_; }
  void MarkComplete();

  // Reads these entries in one request, so that Get() has them at hand.
  Status Load(std::span<const std::string> keys);
  // Empty if there is none. The bytes last until that entry's next Put(), or Take().
  Result<std::string_view> Get(const std::string& key);
  // An empty value removes the entry. Keys start with a letter.
  void Put(const std::string& key, std::string value);
  // Visits the keys that were committed before the call. `visit` may change and commit entries.
  Status VisitCommitted(const std::function<Status(std::string_view key)>& visit);

  // Whether it holds so much that it is time to commit.
  [[nodiscard]] bool full() const { return allowance_.IsFull(bytes_); }
  // Hands over the changes. Unless they are then committed, the object is of no further use.
  Result<std::vector<Part>> Take();

 private:
  struct Entry {
    std::string value;
    bool changed = false;
  };

  StateTable(Tables& tables, RowKeeper& rows, job::Allowance& allowance)
      : tables_(tables), rows_(rows), allowance_(allowance) {}
  Status Attach(std::shared_ptr<const TableInfo> info);
  [[nodiscard]] BucketId bucket_id() const { return {table_->info->id, std::nullopt, 0}; }

  Tables& tables_;
  RowKeeper& rows_;
  job::Allowance& allowance_;
  std::shared_ptr<const Table> table_;
  KeyCodec stored_key_;
  std::shared_ptr<BucketReader> bucket_;  // It is found anew after each commit.
  boost::unordered_node_map<std::string, Entry> entries_;
  size_t bytes_ = 0;
  bool complete_ = false;
};

}  // namespace freshet::stream
