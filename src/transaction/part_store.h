#pragma once

#include "base/mutex.h"
#include "transaction/context.h"
#include "transaction/records.h"

namespace freshet::transaction {

// The files of large transactions' parts that this node has. Thread-safe.
//
// The node where a transaction began has a file with all parts. Others copy those of some buckets
// from any node that has them.
class PartStore {
 public:
  explicit PartStore(const Context& context);

  // Where a transaction's file is written. Copies have higher numbers than its first file.
  static std::string PathOf(const Settings& settings, int64_t transaction, int64_t copy = 0);

  // Finds the files that were finished before the start.
  Status Load();
  // Takes in a file that has been finished.
  Status Add(int64_t transaction, const std::string& path);
  // No node's Sweep() removes the transaction's files while the result exists.
  Bucket::Hold Use(int64_t transaction);

  // Copies the targets that this node lacks, durably, asking `first` before the other members.
  // Fails with kNotLeader while a node that may have them does not answer, and else with kDamaged.
  Status Obtain(int64_t transaction, TargetSet targets, ServerId first = kNobody);
  // Visits those targets' parts, each bucket's in their order. A file that turns out to be damaged
  // is given up, and the call fails with kNotLeader so that Obtain() is tried again.
  Status Read(int64_t transaction, TargetSet targets, const PartWriter::Visitor& visit);

  // Each file's transaction and path.
  [[nodiscard]] std::vector<std::pair<int64_t, std::string>> List() const;
  void Remove(int64_t transaction);
  // Gives the transactions whose files are still needed, of some that no node uses.
  using NeedFinder = std::function<Result<std::set<int64_t>>(const std::set<int64_t>&)>;
  // Removes the files of the others.
  Status Sweep(const NeedFinder& find_needed);

 private:
  struct Entry {
    std::string path;
    TargetSet targets;
  };
  struct Opened {
    PartReader reader;
    Entry entry;  // With the targets that are to be read of it.
  };

  // Opens a file that has some of the targets, and takes those out of `wanted`.
  Result<std::optional<Opened>> OpenAny(int64_t transaction, TargetSet& wanted);
  Result<std::optional<StagedPart>> Next(int64_t transaction, Opened& file);
  Error GiveUpIfDamaged(int64_t transaction, const std::string& path, Error error);
  [[nodiscard]] TargetSet Lacking(int64_t transaction, TargetSet targets) const;
  // Returns whether that server had any.
  Result<bool> CopyFrom(ServerId server, int64_t transaction, const TargetSet& targets);

  Status AnswerStage(const pb::PartsRequest& request, Nothing& response, Peers::Held& held);
  Status AnswerParts(const pb::PartsRequest& request, pb::PartsPiece& response, Peers::Held& held);
  Status AnswerUsed(const Nothing& request, pb::Ids& response, Peers::Held& held);

  const Context context_;
  Disk& disk_;
  const std::string folder_;
  mutable Mutex mutex_;
  std::map<int64_t, std::vector<Entry>> files_ GUARDED_BY(mutex_);
  std::multiset<int64_t> used_ GUARDED_BY(mutex_);
  std::atomic<int64_t> last_copy_ = 0;
  const std::vector<Peers::Serving> serving_;
};

}  // namespace freshet::transaction
