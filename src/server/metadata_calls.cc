#include <set>

#include "cluster/cluster.h"
#include "server/calls.h"

namespace freshet::calls {
namespace {

// About what a bucket's description takes in memory while the reply is built.
constexpr uint64_t kBytesPerBucket = 128;

class MetadataBuilder {
 public:
  MetadataBuilder(const Call& call, pb::MetadataResponse& response)
      : settings_(call.service->settings()),
        catalog_(call.node().catalog()),
        max_buckets_(call.service->max_reply_bytes() / kBytesPerBucket),
        layout_(call.service->cluster ? call.service->cluster->layout() : nullptr),
        response_(response) {}

  // Any node can coordinate, so each names itself.
  void AddServers(const Session& session) {
    const auto describe = [&](pb::ServerNode& node, int32_t id, const Address& address) {
      node.set_id(id);
      node.set_host(address.host);
      node.set_port(address.port);
      if (!layout_) return;
      if (const auto server = layout_->servers.find(id);
          server != layout_->servers.end() && !server->second.rack.empty())
        node.set_rack(server->second.rack);
    };
    describe(*response_.mutable_coordinator(), settings_.server_id, session.advertised);
    describe(*response_.add_tablet_servers(), settings_.server_id, session.advertised);
    if (!layout_) return;
    for (const auto& [id, member] : layout_->members) {
      const auto address = member.listeners.find(session.listener);
      if (id != settings_.server_id && address != member.listeners.end())
        describe(*response_.add_tablet_servers(), id, address->second);
    }
  }

  Status Add(const TableInfo& table) {
    if (!owners_.insert(std::to_underlying(table.id)).second) return {};
    auto& entry = *response_.add_tables();
    entry.mutable_path()->set_database(table.path.database);
    entry.mutable_path()->set_table(table.path.table);
    entry.set_table_id(std::to_underlying(table.id));
    entry.set_schema_id(table.schema_id());
    entry.set_table_json(catalog_.DescribeToClients(table));
    entry.set_created_time(table.created.time_since_epoch().count());
    entry.set_modified_time(table.modified.time_since_epoch().count());
    if (table.partitioned()) return {};
    return AddBuckets(entry, TRY(catalog_.GetOwner(table.id, std::nullopt)));
  }

  Status Add(const PartitionInfo& partition) {
    if (!owners_.insert(std::to_underlying(partition.id)).second) return {};
    auto& entry = *response_.add_partitions();
    entry.set_table_id(std::to_underlying(partition.table));
    entry.set_name(partition.name);
    entry.set_partition_id(std::to_underlying(partition.id));
    const Catalog::Owner owner = TRY(catalog_.GetOwner(partition.table, partition.id));
    entry.set_bucket_count(owner.generation.bucket_count);
    return AddBuckets(entry, owner);
  }

 private:
  Status AddBuckets(auto& entry, const Catalog::Owner& owner) {
    const int32_t count = owner.generation.bucket_count;
    bucket_count_ += count;
    if (bucket_count_ > max_buckets_) {
      return Fail(Errc::kTooLarge, "one reply describes {} buckets at most", max_buckets_);
    }
    const ServerId self = settings_.server_id;
    const cluster::Placement alone{.replicas = {self}, .in_sync = {self}, .leader = self};
    for (int32_t i = 0; i < count; ++i) {
      pb::BucketMetadata& bucket = *entry.add_buckets();
      bucket.set_bucket_id(i);
      const cluster::Placement* placement =
          layout_ ? layout_->FindPlacement(owner.bucket(i).storage()) : &alone;
      // Once pyfluss has been told of no leader it may never ask again, so a server that refuses
      // stands in.
      const ServerId leader = layout_ && placement ? layout_->LeaderOf(*placement) : self;
      bucket.set_leader_id(leader == kNobody ? self : leader);
      if (!placement) continue;
      bucket.set_leader_epoch(placement->epoch);
      bucket.mutable_replicas()->Assign(placement->replicas.begin(), placement->replicas.end());
      bucket.mutable_in_sync_replicas()->Assign(placement->in_sync.begin(),
                                                placement->in_sync.end());
    }
    return {};
  }

  const Settings& settings_;
  const Catalog& catalog_;
  uint64_t max_buckets_;
  uint64_t bucket_count_ = 0;
  std::shared_ptr<const cluster::Layout> layout_;  // Null on a single node.
  pb::MetadataResponse& response_;
  std::set<int64_t> owners_;
};

}  // namespace

Status GetMetadata(const Call& call, const pb::MetadataRequest& request,
                   pb::MetadataResponse& response) {
  const Catalog& catalog = call.node().catalog();
  MetadataBuilder builder(call, response);
  builder.AddServers(*call.session);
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

}  // namespace freshet::calls
