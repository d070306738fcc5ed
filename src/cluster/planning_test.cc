#include "cluster/planning.h"

#include "testing/matchers.h"

namespace freshet::cluster {
namespace {

using testing::Each;
using testing::ElementsAre;

class PlanningTest : public testing::Test {
 protected:
  void AddServers(std::initializer_list<std::string> racks) {
    for (const std::string& rack : racks) {
      const auto id = static_cast<ServerId>(layout.servers.size());
      layout.servers[id].rack = rack;
      layout.members[id].session = 1 + id;
    }
  }

  void Set(const BucketId& bucket, const Servers& replicas) {
    layout.placements[bucket.storage()] = std::make_shared<Placement>(bucket, replicas, replicas);
  }

  void AddTable(int32_t buckets, int32_t factor) {
    const TableId table{++tables};
    Planner planner(layout);
    for (int32_t i = 0; i < buckets; ++i) Set({table, {}, i}, planner.Place({tables, i}, factor));
  }

  // Returns how many replicas were made.
  int64_t Balance(const std::set<Goal>& goals) {
    int64_t copies = 0;
    for (const Move& move : Must(Planner(layout).Balance(goals))) {
      copies += std::ranges::count_if(
          move.to, [&](ServerId id) { return !std::ranges::contains(move.from, id); });
      Set(move.bucket, move.to);
    }
    return copies;
  }

  // For each server, among the first `depth` replicas of each bucket.
  [[nodiscard]] std::vector<int> Counts(int64_t depth = 9) const {
    std::vector<int> counts(layout.servers.size());
    for (const auto& [id, placement] : layout.placements) {
      for (const ServerId server : placement->replicas | std::views::take(depth)) ++counts[server];
    }
    return counts;
  }

  [[nodiscard]] std::vector<size_t> RacksOfEachBucket() const {
    std::vector<size_t> counts;
    for (const auto& [id, placement] : layout.placements) {
      std::set<std::string> racks;
      for (const ServerId server : placement->replicas)
        racks.insert(layout.servers.at(server).rack);
      counts.push_back(racks.size());
    }
    return counts;
  }

  Layout layout;
  int64_t tables = 0;
};

TEST_F(PlanningTest, SpreadsTablesOfOneBucketToo) {
  AddServers({"", "", "", ""});
  for (int i = 0; i < 8; ++i) AddTable(1, 3);
  EXPECT_THAT(Counts(1), Each(2));
  EXPECT_THAT(Counts(), Each(testing::AllOf(testing::Ge(5), testing::Le(7))));
}

TEST_F(PlanningTest, PutsABucketsReplicasInDifferentRacks) {
  AddServers({"a", "a", "a", "b", "c"});
  AddTable(15, 3);
  EXPECT_THAT(RacksOfEachBucket(), Each(3));
  EXPECT_THAT(Counts(1), Each(3));
  EXPECT_EQ(Balance({Goal::kReplicas, Goal::kRacks}), 0);
}

TEST_F(PlanningTest, UsesAServerThatIsDownOnlyWhereItMust) {
  AddServers({"", "", ""});
  layout.members.erase(1);
  AddTable(4, 2);
  EXPECT_THAT(Counts(), ElementsAre(4, 0, 4));
  AddTable(2, 3);
  EXPECT_THAT(Counts(), ElementsAre(6, 2, 6));
  EXPECT_THAT(Counts(1), ElementsAre(3, 0, 3));
}

TEST_F(PlanningTest, GivesANewServerItsShareAndCopiesNoMore) {
  AddServers({"", "", ""});
  AddTable(12, 3);
  AddServers({""});
  EXPECT_EQ(Balance({Goal::kReplicas, Goal::kLeaders}), 9);
  EXPECT_THAT(Counts(), Each(9));
  EXPECT_THAT(Counts(1), Each(3));
  EXPECT_THAT(Must(Planner(layout).Balance({Goal::kReplicas, Goal::kLeaders})), testing::IsEmpty());
}

TEST_F(PlanningTest, SpreadsOverANewRack) {
  AddServers({"a", "a"});
  AddTable(4, 2);
  AddServers({"b"});
  EXPECT_EQ(Balance({Goal::kRacks}), 4);
  EXPECT_THAT(RacksOfEachBucket(), Each(2));
}

TEST_F(PlanningTest, EmptiesAServerOnlyIfThereAreEnoughOthers) {
  AddServers({"", "", ""});
  AddTable(6, 3);
  layout.servers[0].tag = Tag::kPermanentOffline;
  EXPECT_TRUE(
      Failed(Planner(layout).Balance({}), Errc::kRebalanceRefused, "server 0 cannot be emptied"));
  AddServers({""});
  EXPECT_EQ(Balance({}), 6);
  EXPECT_THAT(Counts(), ElementsAre(0, 6, 6, 6));
}

TEST_F(PlanningTest, DoesWithoutAReplicaOnlyAsFarAsItsTargetAllows) {
  AddServers({"", "", ""});
  AddTable(1, 3);
  layout.servers[0].tag = layout.servers[1].tag = Tag::kPermanentOffline;
  const auto balance = [&](int32_t least) {
    return Planner(layout).Balance({}, {{StorageId{1, 0}, ReplicaTarget{{}, least, 3}}});
  };
  EXPECT_TRUE(Failed(balance(2), Errc::kRebalanceRefused, "cannot be emptied"));
  EXPECT_THAT(Must(balance(1)).at(0).to, ElementsAre(2));
}

TEST(Placement, CountsANewReplicaTowardsTheMajorityOnceItHasBeenInSync) {
  Placement placement{.replicas = {0}, .in_sync = {0}};
  placement.SetReplicas({0, 1, 2});
  EXPECT_EQ(placement.majority(), 1);
  placement.SetInSync({0, 1});
  EXPECT_EQ(placement.majority(), 2);
  placement.SetInSync({0});
  EXPECT_EQ(placement.majority(), 2);
}

TEST(Placement, NeedsNoLargerMajorityDuringAMove) {
  Placement placement{.replicas = {0, 1, 2}, .in_sync = {0, 1, 2}, .wanted = {3, 4, 5}};
  placement.SetReplicas({0, 1, 2, 3, 4, 5});
  placement.SetInSync({0, 1, 2, 3, 4});
  EXPECT_EQ(placement.majority(), 2);
}

TEST(Placement, KnowsWhichReplicaLeftLast) {
  Placement placement{.replicas = {0, 1, 2}, .in_sync = {0, 1, 2}};
  placement.SetInSync({0, 2});
  placement.SetInSync({0});
  EXPECT_THAT(placement.departed, ElementsAre(2, 1));
  placement.SetInSync({0, 2});
  EXPECT_THAT(placement.departed, ElementsAre(1));
}

TEST_F(PlanningTest, KeepsTheReplicasThatAreInSyncWhenThereAreToBeFewer) {
  AddServers({"", "", ""});
  EXPECT_THAT(Planner(layout).Resize({.replicas = {0, 1, 2}, .in_sync = {2, 0}}, 2),
              ElementsAre(0, 2));
}

}  // namespace
}  // namespace freshet::cluster
