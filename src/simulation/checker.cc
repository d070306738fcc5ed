#include "simulation/checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace freshet::simulation {
namespace {

class Checker {
 public:
  Checker(const History& history, const FinalState& state) : history_(history), state_(state) {
    for (const auto& [bucket, log] : state.logs) {
      for (const LoggedRow& row : log) {
        places_[row.write].emplace_back(bucket, row);
        if (row.name.keyed) versions_[row.name.key].push_back(row.write);
      }
    }
  }

  void CheckEachIsWholeOrAbsent() {
    for (const Write& write : history_.writes) {
      std::set<RowName> found;
      for (const LoggedRow& row : places_[write.id] | std::views::values) {
        if (!found.insert(row.name).second) Fail("doubled", write, "has a row twice");
      }
      if (found.empty() && write.outcome == Write::Outcome::kCommitted)
        Fail("lost", write, "was committed, and is in no log");
      if (!found.empty() && write.outcome == Write::Outcome::kRefused)
        Fail("unwanted", write, "was refused, and is in a log");
      if (!found.empty() && found != std::set(std::from_range, write.rows))
        Fail("torn", write, "lacks some of its rows");
      if (write.label && state_.labels.at(write.id) == found.empty())
        Fail("torn", write, "has its label or its rows, and not both");
    }
  }

  void CheckRealTimeOrder() const {
    for (const std::vector<LoggedRow>& log : state_.logs | std::views::values) {
      Time latest_start{};
      for (const LoggedRow& row : log) {
        const Write& write = history_.writes.at(row.write);
        if (write.visible < latest_start)
          Fail("reordered", write, "follows one that began after it was acknowledged");
        latest_start = std::max(latest_start, write.started);
      }
    }
  }

  // Takes transactions off the fronts of the logs, each once it is first in all of its own.
  void CheckTransactionsHaveOneOrder() const {
    std::vector<std::deque<WriteId>> queues;
    for (const std::vector<LoggedRow>& log : state_.logs | std::views::values) {
      std::deque<WriteId>& queue = queues.emplace_back();
      for (const LoggedRow& row : log) {
        if (history_.writes.at(row.write).transaction &&
            (queue.empty() || queue.back() != row.write))
          queue.push_back(row.write);
      }
    }
    const auto is_next = [&](const std::deque<WriteId>& candidate) {
      return std::ranges::none_of(queues, [&](const std::deque<WriteId>& queue) {
        return std::ranges::contains(queue | std::views::drop(1), candidate.front());
      });
    };
    while (std::erase(queues, std::deque<WriteId>()), !queues.empty()) {
      const auto next = std::ranges::find_if(queues, is_next);
      if (next == queues.end())
        Fail("reordered", history_.writes.at(queues.front().front()),
             "waits for transactions that two buckets have in different orders");
      const WriteId taken = next->front();
      for (std::deque<WriteId>& queue : queues) std::erase(queue, taken);
    }
  }

  void CheckUpdates() const {
    for (const auto& [key, versions] : versions_) {
      for (const auto& [before, after] : versions | std::views::pairwise) {
        const Write& write = history_.writes.at(after);
        if (write.replaces.contains(key) && write.replaces.at(key) != before)
          Fail("overwritten", history_.writes.at(before),
               fmt::format("was replaced by UPDATE {}, which had not read it", after));
      }
    }
  }

  void CheckLookups() {
    for (const Lookup& lookup : history_.lookups) {
      const std::vector<WriteId>& versions = versions_[lookup.key];
      auto later = versions.begin();
      if (lookup.found) {
        later = std::ranges::find(versions, *lookup.found);
        if (later++ == versions.end())
          Fail("dirty", history_.writes.at(*lookup.found), "was looked up, and is in no log");
      }
      for (const WriteId id : std::ranges::subrange(later, versions.end())) {
        if (history_.writes.at(id).visible < lookup.started)
          Fail("stale", history_.writes.at(id), "was missed by a later lookup");
      }
    }
  }

  void CheckCuts() const {
    for (const Cut& cut : history_.cuts) {
      for (const auto& [id, places] : places_) {
        const Write& write = history_.writes.at(id);
        const auto seen = std::ranges::count_if(places, [&](const auto& place) {
          return place.second.offset < cut.ends.at(place.first);
        });
        if (seen == std::ssize(places)) continue;
        if (seen > 0 && write.transaction) Fail("torn", write, "is in a cut in part");
        if (write.visible < cut.started) Fail("stale", write, "was missed by a later cut");
      }
    }
  }

  void CheckJob() {
    std::set<int64_t> steps;
    for (const Write& write : history_.writes) {
      if (!write.step || places_[write.id].empty()) continue;
      if (!steps.insert(*write.step).second) Fail("doubled", write, "repeats a step of the job");
    }
    if (!std::ranges::equal(steps, std::views::iota(int64_t{0}, state_.job_position)))
      Abort(fmt::format("lost: the job is at step {}, and has the rows of {}", state_.job_position,
                        steps.size()));
  }

 private:
  [[noreturn]] static void Fail(std::string_view fault, const Write& write, std::string_view how) {
    Abort(fmt::format("{}: write {} ({}, begun at {:.6f}) {}", fault, write.id, write.kind,
                      std::chrono::duration<double>(write.started).count(), how));
  }

  const History& history_;
  const FinalState& state_;
  std::map<WriteId, std::vector<std::pair<BucketId, LoggedRow>>> places_;
  std::map<int64_t, std::vector<WriteId>> versions_;  // Of each key, in the log's order.
};

}  // namespace

void Check(const History& history, const FinalState& state) {
  Checker checker(history, state);
  checker.CheckEachIsWholeOrAbsent();
  checker.CheckRealTimeOrder();
  checker.CheckTransactionsHaveOneOrder();
  checker.CheckUpdates();
  checker.CheckLookups();
  checker.CheckCuts();
  checker.CheckJob();
}

}  // namespace freshet::simulation
