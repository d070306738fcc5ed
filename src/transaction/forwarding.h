#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "table/key_locator.h"
#include "transaction/transactions.h"

// Serves the keys that a client has sent to another bucket than theirs. In a cluster, the right one
// may be another node's, so all of this may wait for the network and for a failover.
namespace freshet {

// A batch of upserts and deletes, with the bucket that it was sent to.
struct MisroutedBatch {
  std::shared_ptr<Bucket> bucket;
  std::string batch;
};

// Commits the batches' records to their own buckets, in one transaction. A batch takes its turn in
// its writer's sequence at the bucket that it was sent to, so one that is repeated is stored once.
// Returns that bucket's end for each batch, or why it was refused. Calls must not overlap.
std::vector<Result<Offset>> ForwardWrites(const Storage& storage, Transactions& transactions,
                                          std::span<const MisroutedBatch> batches,
                                          const WriteMode& mode);

// Reads the keys that were sent to one bucket from their own. Not thread-safe.
class ForwardingReader {
 public:
  // The arguments outlive it.
  ForwardingReader(Tables& tables, KeyLocator& locator, Bucket& addressed)
      : tables_(tables), locator_(locator), addressed_(addressed) {}

  // Gives each key's position and value, empty if it has none, in no order.
  Status Lookup(std::span<const std::string_view> keys,
                const std::function<Status(size_t, std::string_view)>& visit);
  Status LookupPrefix(std::string_view prefix, const BucketReader::ValueVisitor& visit);
  // As InsertMissingRows(), but it commits them too.
  Status InsertMissing(const Storage& storage, Transactions& transactions,
                       std::span<const std::string_view> keys);

 private:
  Result<BucketReader*> FindHome(int32_t bucket);

  Tables& tables_;
  KeyLocator& locator_;
  Bucket& addressed_;
  std::map<int32_t, std::shared_ptr<BucketReader>> homes_;
};

}  // namespace freshet
