#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "base/mutex.h"

namespace freshet {

// The running requests of SQL to which their clients have given an id. By that id a client cancels
// its request while it keeps the connection, so the reply tells what really happened. Thread-safe.
class SqlRequests {
 public:
  // The request can be cancelled until the token is released.
  std::shared_ptr<const std::stop_token> Add(const std::string& user, const std::string& id) {
    const MutexLock lock(mutex_);
    const auto entry = sources_.emplace(std::pair(user, id), std::stop_source());
    return {new std::stop_token(entry->second.get_token()),
            [this, entry](const std::stop_token* token) {
              delete token;
              const MutexLock ending(mutex_);
              sources_.erase(entry);
            }};
  }

  // False if the user has no running request with this id.
  bool Cancel(const std::string& user, const std::string& id) {
    const MutexLock lock(mutex_);
    const auto [first, last] = sources_.equal_range(std::pair(user, id));
    for (auto entry = first; entry != last; ++entry) entry->second.request_stop();
    return first != last;
  }

 private:
  Mutex mutex_;
  std::multimap<std::pair<std::string, std::string>, std::stop_source> sources_ GUARDED_BY(mutex_);
};

}  // namespace freshet
