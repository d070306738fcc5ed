// Usage: write_seeds FUZZER FOLDER. Writes valid inputs for that fuzzer to start from.

#include <fstream>
#include <iostream>
#include <map>
#include <ranges>

#include "fluss.pb.h"
#include "inputs.h"
#include "testing/batches.h"
#include "testing/random_rows.h"
#include "wire/frame.h"

namespace freshet::fuzz {
namespace {

using Seeds = std::vector<std::string>;

std::vector<std::string> SomeRows(const TableFormat& format) {
  std::mt19937_64 random(format.columns().size());
  std::vector<std::string> rows(3);
  for (std::string& row : rows) row = RandomRow(format.kv_format, format.columns(), random);
  return rows;
}

Seeds RowSeeds() {
  Seeds seeds;
  for (const auto [number, format] : std::views::enumerate(Formats())) {
    for (const std::string& row : SomeRows(format))
      seeds.push_back(static_cast<char>(number) + row);
  }
  return seeds;
}

Seeds BatchSeeds() {
  Seeds seeds;
  for (const auto [number, format] : std::views::enumerate(Formats())) {
    const auto add = [&](BatchKind kind, const std::string& batch) {
      seeds.push_back(std::string{static_cast<char>(number), static_cast<char>(kind)} + batch);
    };
    const std::vector<std::string> rows = SomeRows(format);
    add(BatchKind::kLog, MakeLogBatch(format, rows));
    add(BatchKind::kLog, WithStatistics(MakeLogBatch(format, rows), 1, 9));
    add(BatchKind::kKv, MakeKvBatch(std::to_array<KvRecord>({{"a", rows[0]}, {"b", ""}})));
  }
  return seeds;
}

// The frame claims to be longer than it is, so that a mutation may lengthen its body.
std::string Frame(ApiKey key, const google::protobuf::MessageLite& body) {
  std::string frame;
  RequestHeader{.frame_size = 1 << 20, .key = key}.Write(frame);
  return frame + body.SerializePartialAsString();
}

template <typename Request>
Request SomeWrite() {
  Request request;
  request.set_acks(-1);
  request.set_table_id(1);
  request.set_timeout_ms(1000);
  pb::BucketRecords& bucket = *request.add_buckets();
  bucket.set_partition_id(2);
  bucket.set_bucket_id(3);
  bucket.set_records("records");
  return request;
}

Seeds FrameSeeds() {
  auto put = SomeWrite<pb::PutKvRequest>();
  put.add_target_columns(0);

  pb::FetchLogRequest fetch;
  pb::Predicate& filter = *fetch.add_tables()->mutable_filter();
  filter.set_type(1);
  pb::Predicate::Leaf& leaf = *filter.mutable_compound()->add_children()->mutable_leaf();
  leaf.set_function(0);
  leaf.set_field_id(3);
  leaf.add_literals()->set_type(3);
  leaf.mutable_literals(0)->set_int_value(5);

  pb::CreateTableRequest create;
  TableDescriptor table = Partitioned(KeyedTable());
  table.schema.columns.push_back(ColumnsOfEveryType().back());
  create.set_table_json(ToJson(table));
  return {Frame(ApiKey::kProduceLog, SomeWrite<pb::ProduceLogRequest>()),
          Frame(ApiKey::kPutKv, put), Frame(ApiKey::kFetchLog, fetch),
          Frame(ApiKey::kCreateTable, create)};
}

}  // namespace
}  // namespace freshet::fuzz

int main(int argc, char** argv) try {
  using namespace freshet::fuzz;
  const std::vector<std::string> arguments(argv, argv + argc);
  const std::map<std::string, Seeds (*)()> makers = {
      {"batch_fuzzer", BatchSeeds}, {"frame_fuzzer", FrameSeeds}, {"row_fuzzer", RowSeeds}};
  for (const auto [number, seed] : std::views::enumerate(makers.at(arguments.at(1))())) {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(fmt::format("{}/seed-{}", arguments.at(2), number), std::ios::binary);
    file << seed << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "write_seeds FUZZER FOLDER: " << error.what() << '\n';
  return 1;
}
