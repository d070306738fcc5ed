#pragma once

#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "format/batch.h"
#include "format/table_descriptor.h"
#include "loadgen/connection.h"

namespace freshet::loadgen {

// One table on the servers under test, with a connection to each that leads some of its buckets.
class RemoteTable {
 public:
  using Visit = std::function<Status(int32_t bucket, const BatchHeader&, std::string_view batch)>;

  // Creates the table if it is missing, and waits until its buckets serve. The server, which is
  // on this machine, may still be starting.
  static Result<RemoteTable> Open(uint16_t port, const std::string& name,
                                  const TableDescriptor& descriptor);
  static Status Drop(uint16_t port, const std::string& name);

  // To the leader of the first bucket.
  [[nodiscard]] Connection& connection() const { return *leaders_.front().connection; }
  [[nodiscard]] int64_t id() const { return id_; }
  // As the server has completed it.
  [[nodiscard]] const TableDescriptor& descriptor() const { return descriptor_; }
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

  // As Connection::Pipeline(). Each leader is sent its own buckets of a request.
  template <typename Request, typename Reply>
  Status Pipeline(ApiKey key, size_t count, size_t window,
                  const std::function<const Request&(size_t)>& request, Reply& reply,
                  const std::function<Status(size_t)>& check) const {
    if (leaders_.size() == 1)
      return connection().Pipeline(key, count, window, request, reply, check);
    std::vector<int32_t> firsts;
    firsts.reserve(leaders_.size());
    for (const Leader& leader : leaders_) firsts.push_back(leader.connection->next_id());
    std::map<size_t, std::pair<size_t, Reply>> partial;  // With how many leaders have answered.
    for (size_t sent = 0, answered = 0; answered < count; ++answered) {
      for (; sent < std::min(count, answered + window); ++sent) TRY(Scatter(key, request(sent)));
      for (const auto& [leader, first] : std::views::zip(leaders_, firsts)) {
        const size_t number = TRY(leader.connection->Receive(reply)) - first;
        auto& [parts, whole] = partial[number];
        whole.MergeFrom(reply);
        if (++parts < leaders_.size()) continue;
        reply = std::move(partial.extract(number).mapped().second);
        TRY(check(number));
      }
    }
    return {};
  }

  // Fetches once from every bucket, within the official clients' default sizes. Visits each whole
  // batch and moves `offsets` past it.
  Status Fetch(std::vector<Offset>& offsets, std::span<const int32_t> columns, int32_t max_wait_ms,
               const Visit& visit);

 private:
  struct Leader {
    std::unique_ptr<Connection> connection;
    std::vector<int32_t> buckets;
  };

  template <typename Request>
  Status Scatter(ApiKey key, Request request) const {
    std::remove_cvref_t<decltype(request.buckets())> all;
    all.Swap(request.mutable_buckets());
    for (const auto& [connection, own] : leaders_) {
      request.clear_buckets();
      for (auto& bucket : all) {
        if (bucket.has_bucket_id() && std::ranges::contains(own, bucket.bucket_id()))
          request.add_buckets()->Swap(&bucket);
      }
      TRY(connection->Send(key, request));
    }
    return {};
  }
  Status FetchFrom(const Leader& leader, std::vector<Offset>& offsets,
                   std::span<const int32_t> columns, int32_t max_wait_ms, const Visit& visit);
  static Result<RemoteTable> TryOpen(uint16_t port, const std::string& name,
                                     const TableDescriptor& descriptor);

  std::vector<Leader> leaders_;
  int64_t id_ = 0;
  TableDescriptor descriptor_;
  int32_t buckets_ = 0;
  pb::FetchLogResponse fetched_;
};

inline Status CheckWritten(const pb::WriteResponse& reply) {
  for (const auto& bucket : reply.buckets()) TRY(CheckBucket(bucket));
  return {};
}

}  // namespace freshet::loadgen
