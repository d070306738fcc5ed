#pragma once

#include "job/job.h"
#include "job/memory.h"
#include "job/status_store.h"
#include "transaction/transactions.h"

namespace freshet::job {

// The pause before the next try, after that many failures in a row. It doubles with each.
Millis Backoff(int failures, Millis first, Millis longest);

// The rules that all of a server's jobs share: which node runs one, how its earlier owner is
// fenced, when it is tried again, how much memory it holds, and where its status is kept. A Roster
// applies them to the jobs of one kind. Thread-safe.
class Supervisor {
 public:
  // The arguments outlive it.
  Supervisor(LocalStore& store, Peers& peers, Transactions& transactions)
      : store_(store),
        peers_(peers),
        transactions_(transactions),
        memory_(store.row_keeper(), store.storage().budget) {}

  LocalStore& store() { return store_; }
  Peers& peers() { return peers_; }
  Memory& memory() { return memory_; }
  StatusStore& statuses() { return statuses_; }

  // The server that is to run the job with that key. For a moment two nodes may disagree.
  [[nodiscard]] ServerId OwnerOf(std::string_view key, ServerId home = kNobody) const;
  // Whether that is this node, and it holds a lease.
  [[nodiscard]] bool Owns(std::string_view key, ServerId home = kNobody) const;
  // How many jobs that need this much each there is room for in server.memory.
  [[nodiscard]] size_t RoomFor(uint64_t bytes_each) const;

  // Tries the job on the calling thread until it is done, stopped or has failed for good, and
  // returns the state that it ends in.
  State Run(Job& job, Monitor& monitor, const std::stop_token& stop);
  // For a job that is not to run again. It fails every later commit of its attempts so far, and
  // forgets its crashes.
  Status Retire(const Job& job);

 private:
  LocalStore& store_;
  Peers& peers_;
  Transactions& transactions_;
  Memory memory_;
  StatusStore statuses_;
};

}  // namespace freshet::job
