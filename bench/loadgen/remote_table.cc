#include "loadgen/remote_table.h"

#include "loadgen/retry.h"

namespace freshet::loadgen {
namespace {

constexpr auto kHost = "127.0.0.1";
constexpr int32_t kLatestOffset = 1;
constexpr int32_t kNotAFollower = -1;

void SetPath(pb::TablePath& path, const std::string& name) {
  path.set_database("fluss");
  path.set_table(name);
}

}  // namespace

Result<RemoteTable> RemoteTable::Open(uint16_t port, const std::string& name,
                                      const TableDescriptor& descriptor) {
  return RetryWhileStarting([&] { return TryOpen(port, name, descriptor); });
}

Result<RemoteTable> RemoteTable::TryOpen(uint16_t port, const std::string& name,
                                         const TableDescriptor& descriptor) {
  const auto coordinator = TRY(Connection::Open(kHost, port));
  pb::MetadataRequest ask;
  if (TRY(coordinator->Call<pb::MetadataResponse>(ApiKey::kGetMetadata, ask))
          .tablet_servers()
          .empty()) {
    return Fail(Errc::kIo, "the cluster has no tablet server");
  }
  pb::CreateTableRequest create;
  SetPath(*create.mutable_path(), name);
  create.set_table_json(ToJson(descriptor));
  create.set_ignore_if_exists(true);
  TRY(coordinator->Call<pb::Empty>(ApiKey::kCreateTable, create));

  SetPath(*ask.add_tables(), name);
  const auto metadata = TRY(coordinator->Call<pb::MetadataResponse>(ApiKey::kGetMetadata, ask));
  if (metadata.tables().empty()) return Fail(Errc::kTableMissing, "metadata lacks {}", name);
  RemoteTable table;
  table.id_ = metadata.tables(0).table_id();
  table.descriptor_ = TRY(ParseTableDescriptor(metadata.tables(0).table_json()));
  table.buckets_ = descriptor.bucket_count.value_or(1);
  std::map<int32_t, int32_t> leader_of;
  for (const auto& bucket : metadata.tables(0).buckets()) {
    if (bucket.has_leader_id()) leader_of[bucket.bucket_id()] = bucket.leader_id();
  }
  if (std::ssize(leader_of) < table.buckets_) return Fail(Errc::kIo, "a bucket has no leader");
  std::map<int32_t, size_t> places;
  for (const auto& [bucket, id] : leader_of) {
    const auto server = std::ranges::find(metadata.tablet_servers(), id, &pb::ServerNode::id);
    if (server == metadata.tablet_servers().end()) return Fail(Errc::kIo, "server {} is down", id);
    if (places.try_emplace(id, table.leaders_.size()).second)
      table.leaders_.emplace_back(TRY(Connection::Open(kHost, server->port())));
    table.leaders_[places[id]].buckets.push_back(bucket);
  }
  std::vector<Offset> offsets(table.buckets_);
  TRY(table.Fetch(offsets, {}, 0, [](auto...) { return Status{}; }));
  return table;
}

Status RemoteTable::Drop(uint16_t port, const std::string& name) {
  pb::DropTableRequest request;
  SetPath(*request.mutable_path(), name);
  request.set_ignore_if_missing(false);
  TRY(TRY(Connection::Open(kHost, port))->Call<pb::Empty>(ApiKey::kDropTable, request));
  return {};
}

Result<int64_t> RemoteTable::NewWriter() {
  return TRY(connection().Call<pb::InitWriterResponse>(ApiKey::kInitWriter, pb::Empty()))
      .writer_id();
}

Result<int64_t> RemoteTable::CountRecords() {
  pb::ListOffsetsRequest request;
  request.set_follower_id(kNotAFollower);
  request.set_offset_type(kLatestOffset);
  request.set_table_id(id_);
  int64_t count = 0;
  for (const auto& [connection, own] : leaders_) {
    request.mutable_bucket_ids()->Assign(own.begin(), own.end());
    const auto reply =
        TRY(connection->Call<pb::ListOffsetsResponse>(ApiKey::kListOffsets, request));
    for (const auto& bucket : reply.buckets()) {
      TRY(CheckBucket(bucket));
      count += bucket.offset();
    }
  }
  return count;
}

Status RemoteTable::Fetch(std::vector<Offset>& offsets, std::span<const int32_t> columns,
                          int32_t max_wait_ms, const Visit& visit) {
  for (const Leader& leader : leaders_)
    TRY(FetchFrom(leader, offsets, columns, max_wait_ms, visit));
  return {};
}

Status RemoteTable::FetchFrom(const Leader& leader, std::vector<Offset>& offsets,
                              std::span<const int32_t> columns, int32_t max_wait_ms,
                              const Visit& visit) {
  pb::FetchLogRequest request;
  request.set_follower_id(kNotAFollower);
  request.set_max_bytes(16 << 20);
  request.set_max_wait_ms(max_wait_ms);
  request.set_min_bytes(1);
  auto& table = *request.add_tables();
  table.set_table_id(id_);
  table.set_project(!columns.empty());
  table.mutable_columns()->Assign(columns.begin(), columns.end());
  for (const int32_t index : leader.buckets) {
    auto& bucket = *table.add_buckets();
    bucket.set_bucket_id(index);
    bucket.set_offset(std::to_underlying(offsets[index]));
    bucket.set_max_bytes(1 << 20);
  }
  TRY(leader.connection->Send(ApiKey::kFetchLog, request));
  TRY(leader.connection->Receive(fetched_));
  if (fetched_.tables().empty()) return {};
  for (const auto& bucket : fetched_.tables(0).buckets()) {
    TRY(CheckBucket(bucket));
    Offset& offset = offsets.at(bucket.bucket_id());
    std::string_view rest = bucket.records();
    while (rest.size() >= BatchHeader::kMaxSize) {
      const BatchHeader header = TRY(BatchHeader::Parse(rest));
      if (header.size > rest.size()) break;
      if (header.base != offset) return Fail(Errc::kDamaged, "a fetch skipped or repeated rows");
      TRY(visit(bucket.bucket_id(), header, rest.substr(0, header.size)));
      offset = header.end();
      rest.remove_prefix(header.size);
    }
  }
  return {};
}

}  // namespace freshet::loadgen
