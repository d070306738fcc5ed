#include <set>

#include "catalog/lake_choice.h"
#include "server/calls.h"

namespace freshet::calls {
namespace {

// About what a bucket's description takes in memory while the reply is built.
constexpr uint64_t kBytesPerBucket = 128;

class MetadataBuilder {
 public:
  MetadataBuilder(const Call& call, pb::MetadataResponse& response)
      : settings_(call.service->settings()),
        max_buckets_(call.service->max_reply_bytes() / kBytesPerBucket),
        response_(response) {}

  void Describe(pb::ServerNode& node, const Address& address) const {
    node.set_id(settings_.server_id);
    node.set_host(address.host);
    node.set_port(address.port);
  }

  Status Add(const TableInfo& table) {
    if (!owners_.insert(std::to_underlying(table.id)).second) return {};
    auto& entry = *response_.add_tables();
    entry.mutable_path()->set_database(table.path.database);
    entry.mutable_path()->set_table(table.path.table);
    entry.set_table_id(std::to_underlying(table.id));
    entry.set_schema_id(table.schema_id());
    entry.set_table_json(ToJson(ShownToClients(table, settings_)));
    entry.set_created_time(table.created.time_since_epoch().count());
    entry.set_modified_time(table.modified.time_since_epoch().count());
    return AddBuckets(entry, table.partitioned() ? 0 : *table.descriptor.bucket_count);
  }

  Status Add(const PartitionInfo& partition) {
    if (!owners_.insert(std::to_underlying(partition.id)).second) return {};
    auto& entry = *response_.add_partitions();
    entry.set_table_id(std::to_underlying(partition.table));
    entry.set_name(partition.name);
    entry.set_partition_id(std::to_underlying(partition.id));
    entry.set_bucket_count(partition.bucket_count);
    return AddBuckets(entry, partition.bucket_count);
  }

 private:
  Status AddBuckets(auto& owner, int32_t count) {
    bucket_count_ += count;
    if (bucket_count_ > max_buckets_) {
      return Fail(Errc::kTooLarge, "one reply describes {} buckets at most", max_buckets_);
    }
    for (int32_t i = 0; i < count; ++i) {
      pb::BucketMetadata& bucket = *owner.add_buckets();
      bucket.set_bucket_id(i);
      bucket.set_leader_id(settings_.server_id);
      bucket.set_leader_epoch(0);
      bucket.add_replicas(settings_.server_id);
      bucket.add_in_sync_replicas(settings_.server_id);
    }
    return {};
  }

  const Settings& settings_;
  uint64_t max_buckets_;
  uint64_t bucket_count_ = 0;
  pb::MetadataResponse& response_;
  std::set<int64_t> owners_;
};

}  // namespace

Status GetMetadata(const Call& call, const pb::MetadataRequest& request,
                   pb::MetadataResponse& response) {
  const Catalog& catalog = call.node().catalog();
  MetadataBuilder builder(call, response);
  builder.Describe(*response.mutable_coordinator(), call.session->advertised);
  builder.Describe(*response.add_tablet_servers(), call.session->advertised);
  // What the client may not see is left out.
  for (const pb::TablePath& path : request.tables()) {
    const TablePath table{path.database(), path.table()};
    if (call.Check(Operation::kDescribe, Resource::Table(table)))
      TRY(builder.Add(*TRY(catalog.GetTable(table))));
  }
  for (const pb::PartitionPath& path : request.partitions()) {
    const TablePath table{path.database(), path.table()};
    if (!call.Check(Operation::kDescribe, Resource::Table(table))) continue;
    TRY(path.has_partition() ? builder.Add(TRY(catalog.GetPartition(table, path.partition())))
                             : builder.Add(*TRY(catalog.GetTable(table))));
  }
  for (const int64_t id : request.partition_ids()) {
    const PartitionInfo partition = TRY(catalog.GetPartition(PartitionId{id}));
    if (call.Check(Operation::kDescribe, partition.table)) TRY(builder.Add(partition));
  }
  return {};
}

Status Health(const Call& call, const pb::Empty& /*request*/, pb::HealthResponse& response) {
  constexpr int32_t kGreen = 0;
  constexpr int32_t kRed = 2;
  TRY(call.Check(Operation::kDescribe, Resource::Cluster()));
  const Catalog& catalog = call.node().catalog();
  int32_t all = 0;
  for (const auto& table : catalog.AllTables()) {
    if (!table->partitioned()) {
      all += *table->descriptor.bucket_count;
      continue;
    }
    for (const PartitionInfo& partition : TRY(catalog.ListPartitions(*table, {})))
      all += partition.bucket_count;
  }
  int32_t online = all;
  for (const auto& bucket : call.node().buckets().All()) online -= bucket->CheckOnline() ? 0 : 1;
  response.set_replicas(all);
  response.set_leaders(all);
  response.set_in_sync_replicas(online);
  response.set_active_leaders(online);
  response.set_status(call.node().CheckHealth() ? kGreen : kRed);
  return {};
}

}  // namespace freshet::calls
