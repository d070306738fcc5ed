#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"

namespace freshet {

// The connections of one port that have not yet logged in, or made a request where no login is
// needed. There is always room for a new one: the oldest from the address that has the most is shut
// down for it. So clients that send nothing, or send slowly, keep nobody out. Thread-safe.
class PendingConnections : public std::enable_shared_from_this<PendingConnections> {
 public:
  class Entry;

  explicit PendingConnections(size_t capacity) : capacity_(capacity) {}

  // The socket's owner calls BeforeClose() on the entry, or destroys it, before it closes the
  // socket.
  std::shared_ptr<Entry> Add(int socket, const std::string& address);

 private:
  using Counts = std::map<std::string, size_t>;

  void Remove(Entry& entry) REQUIRES(mutex_);

  const size_t capacity_;
  Mutex mutex_;
  std::list<Entry*> entries_ GUARDED_BY(mutex_);  // The oldest is first.
  Counts counts_ GUARDED_BY(mutex_);              // By address.
};

class PendingConnections::Entry {
 public:
  Entry(std::shared_ptr<PendingConnections> owner, int socket)
      : owner_(std::move(owner)), socket_(socket) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { Admit(); }

  // Ends the time in which the connection can be evicted. False if that has happened already.
  bool Admit();
  [[nodiscard]] bool evicted() const;
  // Keeps the number of a closed socket from being shut down later. It ignores the local socket
  // behind TLS, because the client's own socket then stays open for a while.
  void BeforeClose(int socket) {
    if (socket == socket_) Admit();
  }

 private:
  friend class PendingConnections;

  const std::shared_ptr<PendingConnections> owner_;
  const int socket_;
  // The owner's mutex guards the rest.
  bool listed_ = true;
  bool evicted_ = false;
  std::list<Entry*>::iterator place_;
  Counts::iterator count_;
};

}  // namespace freshet
