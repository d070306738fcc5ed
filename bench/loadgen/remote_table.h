#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "format/batch.h"
#include "format/table_descriptor.h"
#include "loadgen/connection.h"

namespace freshet::loadgen {

// One table on the server under test, with a connection to the server that holds its buckets.
class RemoteTable {
 public:
  using Visit = std::function<Status(int32_t bucket, const BatchHeader&, std::string_view batch)>;

  // Creates the table if it is missing, and waits until its buckets serve. The server, which is
  // on this machine, may still be starting.
  static Result<RemoteTable> Open(uint16_t port, const std::string& name,
                                  const TableDescriptor& descriptor);
  static Status Drop(uint16_t port, const std::string& name);

  [[nodiscard]] Connection& connection() const { return *connection_; }
  [[nodiscard]] int64_t id() const { return id_; }
  Result<int64_t> NewWriter();
  // The sum of the buckets' end offsets.
  Result<int64_t> CountRecords();

  // A request of either kind with an empty batch for each of the first `buckets` buckets.
  template <typename Request>
  [[nodiscard]] Request WriteTo(int32_t buckets) const {
    Request request;
    request.set_acks(-1);
    request.set_table_id(id_);
    request.set_timeout_ms(60'000);
    for (int32_t bucket = 0; bucket < buckets; ++bucket) {
      request.add_buckets()->set_bucket_id(bucket);
    }
    return request;
  }

  // Fetches once from every bucket, within the official clients' default sizes. Visits each whole
  // batch and moves `offsets` past it.
  Status Fetch(std::vector<Offset>& offsets, std::span<const int32_t> columns, int32_t max_wait_ms,
               const Visit& visit);

 private:
  static Result<RemoteTable> TryOpen(uint16_t port, const std::string& name,
                                     const TableDescriptor& descriptor);

  std::unique_ptr<Connection> connection_;
  int64_t id_ = 0;
  int32_t buckets_ = 0;
  pb::FetchLogResponse fetched_;
};

inline Status CheckWritten(const pb::WriteResponse& reply) {
  for (const auto& bucket : reply.buckets()) TRY(CheckBucket(bucket));
  return {};
}

}  // namespace freshet::loadgen
