#include "catalog/validation.h"
#include "server/calls.h"

// Leases on snapshots, and producers' offsets.
namespace freshet::calls {
namespace {

constexpr auto kDefaultProducerTtl = std::chrono::hours(24);

Ledger::Numbers NumbersOf(const auto& tables) {
  Ledger::Numbers numbers;
  for (const auto& table : tables) {
    for (const auto& part : table.buckets()) {
      if (part.has_number())
        numbers[{TableId{table.table_id()}, PartitionOf(part), part.bucket_id()}] = part.number();
    }
  }
  return numbers;
}

void Describe(const Ledger::Numbers& numbers, auto& tables) {
  for (const auto& [bucket, number] : numbers) {
    const int64_t table = std::to_underlying(bucket.table);
    if (tables.empty() || tables.rbegin()->table_id() != table) tables.Add()->set_table_id(table);
    auto& part = *tables.rbegin()->add_buckets();
    if (bucket.partition) part.set_partition_id(std::to_underlying(*bucket.partition));
    part.set_bucket_id(bucket.index);
    part.set_number(number);
  }
}

// A table that has been dropped is nobody's.
Status CheckAll(const Call& call, Operation operation, const Ledger::Numbers& numbers) {
  for (const auto& [bucket, number] : numbers) {
    const Status allowed = call.Check(operation, bucket.table);
    if (!allowed && allowed.error().code != Errc::kTableMissing) return allowed;
  }
  return {};
}

// Checks the buckets that a request would add.
Status CheckNew(const Call& call, Operation operation, const Ledger::Numbers& numbers) {
  for (const auto& [bucket, number] : numbers) {
    TRY(call.Check(operation, bucket.table));
    // The permission is the table's, so the partition must be too.
    const auto partition = bucket.partition ? call.node().catalog().GetPartition(*bucket.partition)
                                            : PartitionInfo{.table = bucket.table};
    if (partition && partition->table != bucket.table) {
      return Fail(Errc::kMalformed, "partition {} is not of table {}", partition->id, bucket.table);
    }
  }
  return {};
}

Status Remove(const Call& call, Operation operation, Ledger& ledger, const std::string& name) {
  return ledger.Update(name, [&](std::optional<Ledger::Entry>& entry) -> Status {
    if (entry) TRY(CheckAll(call, operation, entry->numbers));
    entry.reset();
    return {};
  });
}

Status CheckProducer(const pb::ProducerRequest& request) {
  return CheckName("producer id", request.producer(), Errc::kInvalidProducerId);
}

}  // namespace

Status AcquireLease(const Call& call, const pb::AcquireLeaseRequest& request,
                    pb::AcquireLeaseResponse& response) {
  if (request.duration_ms() <= 0)
    return Fail(Errc::kMalformed, "a lease cannot last {} ms", request.duration_ms());
  Snapshots& snapshots = call.node().snapshots();
  const Ledger::Numbers wanted = NumbersOf(request.tables());
  const std::optional<Ledger::Entry> held = snapshots.leases().Find(request.lease());
  if (held) TRY(CheckAll(call, Operation::kRead, held->numbers));
  // With no snapshots it renews a lease, and there may be none to renew.
  if (wanted.empty() && !held) return {};
  TRY(CheckNew(call, Operation::kRead, wanted));
  std::vector<BucketId> buckets;
  for (const BucketId& named : wanted | std::views::keys)
    buckets.push_back(call.node().catalog().InCurrentGeneration(named));
  // This node's own are looked up when the lease is given, as they may be retired until then.
  const std::map<BucketId, Snapshots::Offers> offered =
      TRY(call.node().tables().SnapshotsOf(buckets, Tables::Whose::kOthers));
  Describe(TRY(snapshots.Lease(request.lease(), Millis(request.duration_ms()), wanted, offered)),
           *response.mutable_unavailable());
  return {};
}

Status ReleaseLease(const Call& call, const pb::ReleaseLeaseRequest& request,
                    pb::Empty& /*response*/) {
  Ledger::Numbers released;
  for (const auto& part : request.buckets())
    released[{TableId{part.table_id()}, PartitionOf(part), part.bucket_id()}] = 0;
  TRY(CheckAll(call, Operation::kRead, released));
  return call.node().snapshots().leases().Update(
      request.lease(), [&](std::optional<Ledger::Entry>& lease) {
        if (lease)
          std::erase_if(lease->numbers,
                        [&](const auto& held) { return released.contains(held.first); });
        if (lease && lease->numbers.empty()) lease.reset();
        return Status();
      });
}

Status DropLease(const Call& call, const pb::ReleaseLeaseRequest& request,
                 pb::Empty& /*response*/) {
  return Remove(call, Operation::kRead, call.node().snapshots().leases(), request.lease());
}

Status RegisterProducer(const Call& call, const pb::ProducerRequest& request,
                        pb::RegisterProducerResponse& response) {
  TRY(CheckProducer(request));
  Ledger& ledger = call.node().producer_offsets();
  const Ledger::Numbers offsets = NumbersOf(request.tables());
  TRY(CheckNew(call, Operation::kWrite, offsets));
  const Millis ttl = request.ttl_ms() > 0 ? Millis(request.ttl_ms()) : kDefaultProducerTtl;
  return ledger.Update(request.producer(), [&](std::optional<Ledger::Entry>& entry) {
    response.set_existed(entry ? 1 : 0);
    if (!entry) entry = {ledger.ExpiryAfter(ttl), offsets};
    return Status();
  });
}

Status GetProducer(const Call& call, const pb::ProducerRequest& request,
                   pb::ProducerResponse& response) {
  TRY(CheckProducer(request));
  std::optional<Ledger::Entry> entry = call.node().producer_offsets().Find(request.producer());
  if (!entry) return {};
  std::erase_if(entry->numbers,
                [&](const auto& held) { return !call.Check(Operation::kRead, held.first.table); });
  response.set_producer(request.producer());
  response.set_expiry(entry->expiry.time_since_epoch().count());
  Describe(entry->numbers, *response.mutable_tables());
  return {};
}

Status DeleteProducer(const Call& call, const pb::ProducerRequest& request,
                      pb::Empty& /*response*/) {
  TRY(CheckProducer(request));
  return Remove(call, Operation::kWrite, call.node().producer_offsets(), request.producer());
}

}  // namespace freshet::calls
