#pragma once

#include <map>
#include <stop_token>

#include "base/mutex.h"
#include "job/backend.h"
#include "load/load_records.h"

namespace freshet {

// Applies each label of a database once, and keeps the transactions of two-phase loads.
// Thread-safe.
class Labels {
 public:
  enum class State : uint8_t { kRunning, kPrepared, kVisible, kAborted };

  struct Use {
    State state = State::kRunning;
    int64_t transaction = 0;
    TablePath table;
    std::string label;
  };

  // A load's hold on its label. If it ends uncommitted, the label is free again.
  class Claim {
   public:
    Claim(Labels& owner, std::unique_ptr<Transaction> transaction, Use use)
        : owner_(owner), transaction_(std::move(transaction)), use_(std::move(use)) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    Transaction& transaction() { return *transaction_; }
    [[nodiscard]] std::stop_token stop() const { return stop_.get_token(); }
    // A label that the server made up need not be remembered.
    Status Commit(bool remember);
    Status Prepare();
    // After kInUse, the load through another node that has taken the label first.
    [[nodiscard]] std::optional<Use> FindRival() const;

   private:
    friend class Labels;
    Status Seal(bool remember);
    [[nodiscard]] Status Explain(Status outcome) const;

    Labels& owner_;
    std::unique_ptr<Transaction> transaction_;
    Use use_;
    std::string key_;
    std::stop_source stop_;
    bool sealed_ = false;
    const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  };

  // The arguments outlive it. The label of a load job that has not ended is in use on all nodes.
  Labels(const Backend& backend, const LoadRecords& jobs) : backend_(backend), jobs_(jobs) {}

  // Fails with kInUse if the label is taken, and then `earlier` says by what. A load job gives its
  // `id`, and is known by that instead of by the id of its transaction.
  Result<std::unique_ptr<Claim>> Begin(const TablePath& table, const std::string& label,
                                       std::optional<Use>& earlier, std::optional<int64_t> id = {});
  Result<std::optional<Use>> FindLabel(const std::string& database, const std::string& label);
  // The same without the loads that are running.
  Result<std::optional<Use>> FindCommitted(const std::string& database, const std::string& label);
  // Among those that are running, or were prepared.
  Result<std::optional<Use>> FindTransaction(int64_t id);

  // The second phase. An abort also stops a load that is running. Their errors are Doris's.
  Status Commit(int64_t id) { return Decide(id, State::kVisible); }
  Status Abort(int64_t id) { return Decide(id, State::kAborted); }
  // Returns false if it is not running, or is already being committed.
  bool Stop(int64_t id);
  // Zero if no load is running.
  std::chrono::steady_clock::duration LongestRunning();

 private:
  [[nodiscard]] Result<std::string> KeyOf(const std::string& database,
                                          const std::string& label) const;
  [[nodiscard]] Result<std::optional<Use>> FindStored(const std::string& key) const;
  [[nodiscard]] std::optional<Use> FindJob(const std::string& database,
                                           const std::string& label) const;
  [[nodiscard]] Marker MarkerOf(std::string key, const Use& use) const;
  Status Decide(int64_t id, State decision);
  Status TryToDecide(int64_t id, State decision);

  const Backend backend_;
  const LoadRecords& jobs_;
  Mutex mutex_;
  std::map<std::string, Claim*> running_ GUARDED_BY(mutex_);
};

std::unexpected<Error> LabelInUse(const std::string& label, int64_t transaction);

}  // namespace freshet
