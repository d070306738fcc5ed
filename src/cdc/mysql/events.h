#pragma once

#include <condition_variable>
#include <thread>

#include "base/bytes.h"
#include "base/mutex.h"
#include "cdc/mysql/connection.h"
#include "cdc/mysql/gtid_set.h"

namespace freshet::cdc::mysql {

// One event of the binlog. It borrows its bytes.
struct Event {
  static constexpr size_t kHeaderBytes = 19;

  enum class Type : uint8_t {
    kQuery = 2,
    kRotate = 4,
    kFormat = 15,
    kCommit = 16,
    kLoad = 18,
    kTableMap = 19,
    kIncident = 26,
    kHeartbeat = 27,
    kInsert = 30,
    kUpdate = 31,
    kDelete = 32,
    kGtid = 33,
    kNoGtid = 34,
    kEarlierGtids = 35,
    kPrepare = 38,
    kPartialUpdate = 39,
    kCompressed = 40,
    kTaggedGtid = 42,
  };

  [[nodiscard]] Type type() const { return static_cast<Type>(bytes[4]); }
  // Of the whole event, as its header says.
  [[nodiscard]] uint32_t size() const { return Load<uint32_t>(&bytes[9]); }
  [[nodiscard]] uint32_t end_in_file() const { return Load<uint32_t>(&bytes[13]); }
  [[nodiscard]] ByteReader body() const { return ByteReader(bytes.substr(kHeaderBytes)); }
  // These are for kGtid.
  [[nodiscard]] Gtid gtid() const;
  [[nodiscard]] Timestamp commit_time() const;

  std::string_view bytes;  // At least the header, and without the checksum.
};

// A number in the protocol's form of one to nine bytes.
uint64_t TakePacked(ByteReader& in);

// The binlog as the server sends it. A thread reads ahead, so that a caller can tell whether more
// is at hand. Not thread-safe.
class Events {
 public:
  struct Request {
    GtidSet after;
    std::string file;     // If not empty, from its start instead.
    bool to_end = false;  // Whether it ends with what the server has now.
  };

  static Result<std::unique_ptr<Events>> Open(const Spec& spec, const std::stop_token& stop,
                                              const Request& request);
  ~Events();

  // It lasts until the next call. None if there was none for that long.
  Result<std::optional<Event>> Next(Millis wait);
  // Whether Next() has given all, of a request that has an end.
  [[nodiscard]] bool ended() const { return ended_; }

 private:
  void ReadAhead(const std::stop_token& stop);

  std::unique_ptr<Connection> connection_;
  std::string taken_;
  ByteReader unread_{{}};
  bool checksums_ = false;
  bool to_end_ = false;
  bool ended_ = false;
  std::chrono::steady_clock::time_point heard_ = std::chrono::steady_clock::now();

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::string arrived_ GUARDED_BY(mutex_);  // Each event behind its size.
  std::optional<Status> outcome_ GUARDED_BY(mutex_);
  std::jthread thread_;
};

// Visits the events in one of type kCompressed, with no more than one of them in memory.
Status Decompress(const Event& event, const std::function<Status(const Event&)>& visit);

}  // namespace freshet::cdc::mysql
