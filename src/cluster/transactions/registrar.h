#pragma once

#include "cluster/peer/calls.h"

namespace freshet::cluster {

class Term;

// Commits all nodes' transactions whenever this one leads the commit log. Thread-safe.
class Registrar {
 public:
  // `calls` outlives it.
  explicit Registrar(Calls& calls);

  // Finishes and settles what it can, if it leads. One thread calls it often.
  Status Tend();

 private:
  Result<std::shared_ptr<Term>> CurrentTerm();
  Status FinishAndSettle();

  Calls& calls_;
  std::mutex mutex_;
  std::shared_ptr<Term> term_;
  Lease::Time next_settling_;
  Lease::Time last_success_ = std::chrono::steady_clock::now();
  std::vector<Peers::Serving> serving_;
};

}  // namespace freshet::cluster
