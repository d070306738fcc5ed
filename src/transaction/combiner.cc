#include "transaction/combiner.h"

namespace freshet::transaction {
namespace {

constexpr size_t kMaxCombinedBytes = 1 << 20;
// One that takes longer may be waiting for a bucket that the next do not need.
constexpr Millis kLongestCombining{10};

}  // namespace

struct Combiner::Group {
  // Each must see the markers as they were before the group.
  bool TryToAdd(const Submission& member) {
    const auto is_taken = [&](const Marker& marker) { return keys.contains(marker.key); };
    const size_t size = member.record.ByteSizeLong();
    if (std::ranges::any_of(member.markers, is_taken) ||
        std::ranges::any_of(member.expected, is_taken) ||
        (!members.empty() && bytes + size > kMaxCombinedBytes))
      return false;
    for (const auto some : {member.markers, member.expected})
      keys.insert_range(some | std::views::transform(&Marker::key));
    bytes += size;
    members.push_back(&member);
    return true;
  }

  Submitted Submit(const std::function<Submitted(Submission)>& attempt) const {
    pb::Record all;
    std::vector<Marker> markers;
    std::vector<Marker> expected;
    std::map<Target, int32_t> numbers;
    for (const Submission* member : members) {
      markers.append_range(member->markers);
      expected.append_range(member->expected);
      for (const pb::Part& own : member->record.parts()) {
        const pb::Target& target = member->record.targets(own.target());
        const auto [number, first] = numbers.emplace(TargetOf(target), all.targets_size());
        if (first) *all.add_targets() = target;
        pb::Part& part = *all.add_parts() = own;
        part.set_number(all.parts_size() - 1);
        part.set_target(number->second);
        all.mutable_targets(number->second)->set_last_part(part.number());
      }
    }
    return attempt({std::move(all), markers, expected});
  }

  std::vector<const Submission*> members;
  std::set<std::string_view> keys;
  size_t bytes = 0;
  std::optional<Submitted> outcome;
  std::condition_variable done;
};

Status Combiner::Commit(const Submission& own, const std::function<Status()>& alone) {
  // Other writes may be waiting for one that moves rows to their keys' buckets.
  if (own.record.parts().empty() ||
      std::ranges::contains(own.record.targets(), std::to_underlying(MergeMode::kVerbatim),
                            &pb::Target::merge))
    return alone();
  std::set<int64_t> tables;
  for (const pb::Target& target : own.record.targets()) tables.insert(target.bucket().table());
  MutexLock lock(mutex_);
  const auto entry = lanes_.try_emplace(std::move(tables)).first;
  Lane& lane = entry->second;
  std::shared_ptr<Group> group = lane.open;
  if (group && group->TryToAdd(own)) {
    group->done.wait(lock, [&] { return group->outcome.has_value(); });
    lock.Unlock();
  } else {
    group = lane.open = std::make_shared<Group>();
    group->TryToAdd(own);
    ++lane.users;
    lane.idle.wait_for(lock, kLongestCombining, [&] { return lane.running == 0; });
    if (lane.open == group) lane.open.reset();
    ++lane.running;
    lock.Unlock();
    Submitted outcome = group->members.size() > 1 ? group->Submit(attempt_) : Submitted{alone()};
    lock.Relock();
    group->outcome = std::move(outcome);
    if (--lane.running == 0) lane.idle.notify_one();
    if (--lane.users == 0) lanes_.erase(entry);
    lock.Unlock();
    group->done.notify_all();
  }
  return group->outcome->refused ? alone() : group->outcome->status;
}

}  // namespace freshet::transaction
