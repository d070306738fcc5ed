#include <random>

#include "format/kv_batch.h"
#include "table/receipt.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/seeds.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

std::string BytesOf(const LogSlice& slice) {
  std::string bytes(slice.size(), '\0');
  if (slice.file) Must(slice.file->Read(slice.extent.begin, bytes));
  return bytes;
}

// Three replicas of one keyed bucket, all in sync. The test carries what they say to each other.
class Trio {
 public:
  explicit Trio(uint64_t seed = 0) : sims{SimNode(seed), SimNode(seed + 1), SimNode(seed + 2)} {
    for (SimNode& sim : sims) {
      sim.settings.etcd.endpoints.emplace_back();
      sim.settings.segment_bytes = 20'000;
      Must(sim.Open());
      id_ = {sim.Create("t", KeyedTable())};
    }
    Elect(0);
  }

  std::shared_ptr<Bucket> bucket(size_t i) { return Must(sims[i].node->buckets().FindAny(id_)); }

  void Elect(size_t i) {
    bucket(leader)->replica().Follow(++epoch_);
    leader = i;
    ends_ = {};
    lease->Set(Lease::Time::max());
    bucket(i)->replica().Lead(epoch_, lease, [] {});
    bucket(i)->writer().NoteFencesRestored(epoch_);
  }

  // `outcome` is set once the writer is told.
  Status Put(const std::string& key, std::string_view payload, std::optional<Status>& outcome,
             WriterSequence from = {}) {
    Node& node = *sims[leader].node;
    Receipt receipt(node.storage(), node.committer(), Receipt::Acks::kInSyncReplicas);
    const std::string row = MakeRow(bucket(leader)->table()->format, 1, payload);
    TRY(receipt.Write(bucket(leader), [&](BucketWriter& to) {
      return to.Put(MakeKvBatch(std::array{KvRecord{key, row}}, from));
    }));
    std::move(receipt).Then([&outcome](std::span<const Status> told) { outcome = told.front(); });
    return {};
  }

  // One exchange with a follower.
  Status Push(size_t to, uint64_t max_bytes = 1 << 20) {
    Bucket& from = *bucket(leader);
    const std::shared_ptr<Bucket> follower = bucket(to);
    Node& node = *sims[to].node;
    follower->replica().Follow(epoch_);
    if (const std::optional<Offset> end = std::exchange(ends_[to], std::nullopt)) {
      const Shipment sent = *end < from.progress().end
                                ? Must(from.replica().Ship(epoch_, *end, max_bytes))
                                : Shipment();
      TRY(follower->replica().Receive(epoch_, {sent.epoch, BytesOf(sent.batches),
                                               BytesOf(sent.annex), from.progress().committed}));
    } else {
      TRY(node.checkpointer().Cut([&]() -> Checkpointer::Buckets {
        const auto match = follower->replica().MatchLeader(
            epoch_, Must(from.replica().Describe(epoch_)), BucketReplica::MayCut::kYes);
        EXPECT_NE(match, BucketReplica::Match::kHopeless);
        if (match != BucketReplica::Match::kDiverged) return {};
        ++cuts;
        return {follower};
      }));
    }
    TRY(node.committer().CommitNow({follower}));
    ends_[to] = TRY(follower->replica().Acknowledge(epoch_));
    while (!follower->replica().CatchUpKeys()) {
    }
    from.replica().SetReplicated(
        epoch_,
        std::min(ends_[(leader + 1) % 3].value_or({}), ends_[(leader + 2) % 3].value_or({})), 3, 2);
    while (!from.replica().CatchUpKeys()) {
    }
    return {};
  }

  void Reboot(size_t i) {
    if (i == leader) bucket(i)->replica().Follow(epoch_);
    sims[i].Reboot();
    ends_[i].reset();
    if (i == leader) Elect((i + 1) % 3);
  }

  void Settle() {
    sims[leader].node->committer().CommitGroup();
    const auto is_current = [&](size_t i) {
      return (i == leader || ends_[i]) &&
             bucket(i)->progress().committed == bucket(leader)->progress().end;
    };
    while (!std::ranges::all_of(std::views::iota(0UZ, 3UZ), is_current)) {
      for (const size_t step : {1, 2}) Must(Push((leader + step) % 3));
    }
  }

  std::array<SimNode, 3> sims;
  size_t leader = 0;
  std::shared_ptr<Lease> lease = std::make_shared<Lease>();
  int cuts = 0;

 private:
  BucketId id_;
  int32_t epoch_ = 0;
  std::array<std::optional<Offset>, 3> ends_;
};

TEST(Replica, ShowsAndAcknowledgesAWriteOnceAllHaveIt) {
  Trio trio;
  trio.Settle();
  std::optional<Status> told;
  Must(trio.Put("k", "v", told));
  trio.sims[0].node->committer().CommitGroup();
  Must(trio.Push(1));
  EXPECT_FALSE(told);
  EXPECT_EQ(RowOf(*trio.bucket(0), "k"), "");
  Must(trio.Push(2));
  EXPECT_TRUE(told.value_or(Fail(Errc::kBusy, "")));
  EXPECT_THAT(RowOf(*trio.bucket(0), "k"), testing::EndsWith("v"));
  EXPECT_TRUE(Failed(trio.bucket(1)->CheckServing(), Errc::kNotLeader));
}

TEST(Replica, NeitherAcknowledgesNorLooksUpWithoutItsLease) {
  Trio trio;
  trio.Settle();
  std::optional<Status> told;
  Must(trio.Put("k", "v", told));
  trio.lease->Set(Lease::Time::min());
  trio.Settle();
  EXPECT_TRUE(Failed(told.value_or(Status()), Errc::kNotLeader));
  const std::array<std::string_view, 1> keys{"k"};
  EXPECT_TRUE(
      Failed(trio.bucket(0)->Lookup(keys, [](auto) { return Status(); }), Errc::kNotLeader));
}

TEST(Replica, ANewLeaderServesNothingBeforeItHasCommittedItsLog) {
  Trio trio;
  trio.Settle();
  std::optional<Status> told;
  Must(trio.Put("k", "v", told));
  trio.sims[0].node->committer().CommitGroup();
  for (const size_t i : {1, 2}) Must(trio.Push(i));
  ASSERT_TRUE(told);
  trio.Elect(1);
  EXPECT_TRUE(Failed(trio.bucket(1)->CheckServing(), Errc::kNotLeader));
  trio.Settle();
  EXPECT_THAT(RowOf(*trio.bucket(1), "k"), testing::EndsWith("v"));
}

TEST(Replica, TakesAWritersBatchesAgainOnceTheyHaveBeenCut) {
  Trio trio;
  trio.Settle();
  std::array<std::optional<Status>, 6> told;
  Must(trio.Put("k", "0", told[0], {7, 0}));
  trio.Settle();
  for (int32_t i = 1; i <= 5; ++i) Must(trio.Put("k", "lost", told[i], {7, i}));
  for (const size_t next : {1, 0}) {
    trio.Elect(next);
    trio.Settle();
  }
  EXPECT_TRUE(Failed(told[5].value_or(Status()), Errc::kNotLeader));
  EXPECT_TRUE(Failed(trio.Put("k", "2", told[2], {7, 2}), Errc::kOutOfOrderSequence));
  Must(trio.Put("k", "again", told[1], {7, 1}));
  trio.Settle();
  EXPECT_THAT(RowOf(*trio.bucket(0), "k"), testing::EndsWith("again"));
}

TEST(Replica, IsEmptyAfterErasureWhereverThePowerIsCut) {
  for (int changes = 0;; changes += 3) {
    Trio trio(changes);
    trio.Settle();
    std::optional<Status> told;
    for (int i = 0; i < 3; ++i) Must(trio.Put(std::to_string(i), std::string(9000 + i, 'a'), told));
    trio.Settle();
    SimNode& sim = trio.sims[1];
    const auto erase = [&] {
      sim.node->Erase(trio.bucket(1), {Errc::kBusy, ""});
      sim.node->EraseReplicas();
    };
    if (changes % 2 == 0) Must(sim.node->Checkpoint());
    sim.disk.HaltAfter(changes);
    erase();
    const bool finished = !sim.disk.halted();
    trio.Reboot(1);
    if (finished) EXPECT_EQ(trio.bucket(1)->progress().end, Offset{});
    if (trio.bucket(1)->progress().unfit) erase();
    trio.Settle();
    const auto rows = RowsOf(*trio.bucket(0));
    trio.Elect(1);
    trio.Settle();
    EXPECT_EQ(RowsOf(*trio.bucket(1)), rows);
    if (finished) break;
  }
}

TEST(Replica, KeepsItsLogOrKnowsThatItLacksKeysWhereverARestartOfTheLogIsCut) {
  const BucketReplica::History leader{{Offset{100}}};
  for (int changes = 0;; changes += 2) {
    Trio trio(changes);
    trio.Settle();
    std::optional<Status> told;
    for (int i = 0; i < 3; ++i) Must(trio.Put(std::to_string(i), std::string(9000, 'a'), told));
    trio.Settle();
    SimNode& sim = trio.sims[1];
    if (changes % 4 == 0) Must(sim.node->Checkpoint());
    sim.disk.HaltAfter(changes);
    std::ignore = sim.node->checkpointer().Cut([&]() -> Checkpointer::Buckets {
      EXPECT_EQ(trio.bucket(1)->replica().MatchLeader(1, leader, BucketReplica::MayCut::kYes),
                BucketReplica::Match::kBehind);
      return {trio.bucket(1)};
    });
    const bool finished = !sim.disk.halted();
    sim.Reboot();
    const Bucket::Progress found = trio.bucket(1)->progress();
    EXPECT_FALSE(found.unfit);
    EXPECT_EQ(found.end, Offset{found.lacks_keys ? 100 : 3});
    if (!finished) continue;
    EXPECT_TRUE(found.lacks_keys);
    break;
  }
}

TEST(Replica, LeavesItsRowsetsAloneWhileItLacksRowsBeforeItsLog) {
  Trio trio;
  trio.Settle();
  std::optional<Status> told;
  Must(trio.Put("k", "v", told));
  trio.Settle();
  Node& node = *trio.sims[1].node;
  Bucket& follower = *trio.bucket(1);
  Must(node.rowset_builder().Compact(follower, Compaction::kBase));
  const auto before = node.rowsets().Of(follower.id().storage());
  Must(follower.replica().MatchLeader(1, {{Offset{100}}}, BucketReplica::MayCut::kYes));
  EXPECT_TRUE(Failed(node.rowset_builder().Compact(follower, Compaction::kBase), Errc::kBusy));
  EXPECT_EQ(node.rowsets().Of(follower.id().storage()), before);
}

TEST(Replica, CannotKeepItsViewsIfALossHasBeenAcceptedSince) {
  Trio trio;
  trio.Settle();
  std::optional<Status> told;
  Must(trio.Put("k", "v", told));
  trio.Settle();
  trio.bucket(1)->replica().Follow(2);
  EXPECT_EQ(
      trio.bucket(1)->replica().MatchLeader(2, {{Offset{100}}, "", 2}, BucketReplica::MayCut::kYes),
      BucketReplica::Match::kHopeless);
}

TEST(Replica, AllAgreeAndKeepWhatWasAcknowledgedThroughElectionsAndPowerCuts) {
  int cuts = 0;
  for (const uint64_t seed : Seeds(6)) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    std::deque<std::optional<Status>> told;
    Trio trio(seed);
    for (int step = 0; step < 400; ++step) {
      const size_t any = random() % 3;
      const size_t follower = (trio.leader + 1 + random() % 2) % 3;
      if (const uint64_t dice = random() % 100; dice < 35) {
        const std::string payload =
            fmt::format("<{}>{}", told.size(), std::string(random() % 3000, '.'));
        std::ignore = trio.Put(std::to_string(random() % 4 == 0 ? 0 : told.size()), payload,
                               told.emplace_back());
      } else if (dice < 80) {
        Must(trio.Push(follower, random() % 8000));
      } else if (dice < 90) {
        trio.sims[any].node->committer().CommitGroup();
      } else if (dice < 93) {
        Must(trio.sims[any].node->Checkpoint());
      } else if (dice < 96) {
        trio.sims[trio.leader].node->committer().CommitGroup();
        trio.Elect(any);
      } else if (dice < 97) {
        trio.Reboot(any);
      } else {
        trio.sims[follower].disk.HaltAfter(static_cast<int>(random() % 20));
        std::ignore = trio.Push(follower);
        trio.Reboot(follower);
      }
    }
    trio.Settle();
    const std::vector<std::string> batches = BatchesOf(*trio.bucket(trio.leader));
    const auto rows = RowsOf(*trio.bucket(trio.leader));
    for (const size_t i : {0, 1, 2}) {
      trio.Reboot(i);
      trio.Elect(i);
      trio.Settle();
      EXPECT_EQ(BatchesOf(*trio.bucket(i)), batches);
      EXPECT_EQ(RowsOf(*trio.bucket(i)), rows);
    }
    std::string written;
    for (const std::string& batch : batches)
      written += RecordsOf(trio.bucket(0)->table()->format, batch).back().row;
    for (const auto& [i, outcome] : std::views::enumerate(told)) {
      if (outcome && *outcome) EXPECT_THAT(written, testing::HasSubstr(fmt::format("<{}>", i)));
    }
    cuts += trio.cuts;
  }
  EXPECT_GT(cuts, 5);
}

}  // namespace
}  // namespace freshet
