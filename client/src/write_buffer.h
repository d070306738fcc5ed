#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <condition_variable>
#include <list>
#include <mutex>
#include <set>
#include <thread>

#include "write_batch.h"

namespace freshet::client {

// Gathers a connection's rows into batches within a bound on memory, and has the thread that
// delivers them. Thread-safe.
class WriteBuffer {
 public:
  // A table's destinations by partition name. The lock guards it.
  using Routes = boost::unordered_flat_map<std::string, std::shared_ptr<Destination>>;
  using Lock = std::unique_lock<std::mutex>;

  explicit WriteBuffer(std::shared_ptr<Cluster> cluster);
  // Waits until every batch has been stored or has failed.
  ~WriteBuffer();

  Lock Enter() { return Lock(mutex_); }
  // These need the lock.
  Routes& RoutesOf(TableId table) { return routes_[table]; }
  // Waits, with the lock released, until `bytes` more fit.
  Done AwaitRoom(Lock& lock, size_t bytes);
  // The batch to which the caller now adds `bytes`. Without a bucket it chooses one.
  Batch& Reserve(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Destination>& to,
                 std::optional<int32_t> bucket, size_t bytes);

  Done Wait(std::span<const std::shared_ptr<Ticket>> tickets);
  Done Flush(Stream& stream);

 private:
  // These need the lock.
  void Seal(const Batch& batch);
  void SealAll();
  void Wake() const;

  void Run();
  void Finish(const Batch& batch);

  const std::shared_ptr<Cluster> cluster_;
  const fluss::Configuration& config_;
  const bool sticky_;
  const int wake_;

  std::mutex mutex_;
  std::condition_variable progress_;
  std::map<TableId, Routes> routes_;
  std::map<uint64_t, std::unique_ptr<Batch>> open_;  // By serial, and so by age.
  std::deque<std::unique_ptr<Batch>> sealed_;
  std::set<uint64_t> unfinished_;
  uint64_t next_serial_ = 0;
  size_t used_ = 0;
  size_t open_bytes_ = 0;
  bool stopping_ = false;
  std::thread thread_;  // Started by the first write.
};

}  // namespace freshet::client
