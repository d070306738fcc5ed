#pragma once

#include "lake/hive/thrift_client.h"
#include "lake/lake_table.h"

namespace freshet {

// How a format presents its tables to Hive.
struct HiveEntry {
  std::string location;
  Properties parameters;
  std::string input_format = "org.apache.hadoop.mapred.FileInputFormat";
  std::string output_format = "org.apache.hadoop.mapred.FileOutputFormat";
  std::string serde = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
};

// One table's place in a Hive metastore, of version 3 or 4. The context outlives it.
class HiveTable {
 public:
  static Result<HiveTable> Connect(const LakeTable::Context& context);

  // None if there is no such table.
  Result<std::optional<Properties>> Parameters();
  // Makes the database too. Returns false if the table exists.
  Result<bool> Create(const HiveEntry& entry);
  // Sets the columns and these parameters if `guard` still has the value `expected`, and returns
  // whether it had. It clears `has_locks` if the metastore turns out to need and have none.
  Result<bool> Swap(const Properties& parameters, const std::string& guard,
                    const std::string& expected, bool& has_locks);

  // For a format whose commits do not pass through the metastore: creates the entry if the lake is
  // to have one, or brings its columns up to date.
  static Status Register(const LakeTable::Context& context, const HiveEntry& entry);

 private:
  HiveTable(const LakeTable::Context& context, ThriftClient client);

  // Fails with any exception but that in the field `allowed`.
  Result<Thrift> Call(const std::string& method, const Thrift& arguments, int16_t allowed = 0);
  Result<std::optional<Thrift>> Get();
  Status Alter(Thrift table, const Properties& parameters, const Properties& conditions);
  Result<int64_t> Lock();
  Status BreakLocks(int64_t own);

  const LakeTable::Context& context_;
  ThriftClient client_;
  Thrift database_;
  Thrift name_;
};

}  // namespace freshet
