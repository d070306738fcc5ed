#include "job/memory.h"

#include <future>

#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet::job {
namespace {

class JobMemory : public testing::Test {
 protected:
  JobMemory() { Must(sim_.Open()); }

  Memory& memory() { return sim_.node->supervisor().memory(); }
  uint64_t share() { return sim_.node->storage().budget.jobs(); }
  int64_t borrowed() { return sim_.node->storage().rows.all.used(); }

  SimNode sim_;
};

TEST_F(JobMemory, JobsOfAllKindsHaveOneShareWhichIsBorrowedFromTheRows) {
  const int64_t before = borrowed();
  const uint64_t third = sim_.node->storage().budget.loads();
  std::vector held{memory().TakeForLoads(), memory().TakeForLoads(), memory().Take(third),
                   memory().Request(third, {}, {})};
  EXPECT_EQ(memory().used(), 3 * third);
  EXPECT_EQ(borrowed() - before, 3 * third);
  EXPECT_FALSE(memory().Request(third, {}, {}));
  held.erase(held.begin() + 2);
  EXPECT_TRUE(memory().Request(third, {}, {}));
  held.clear();
  EXPECT_EQ(borrowed(), before);
}

TEST_F(JobMemory, OneJobGetsAGrantHoweverMuchHasBeenTaken) {
  const Memory::Grant tiering = memory().Take(share());
  const Memory::Grant first = memory().Request(1, {}, {});
  EXPECT_TRUE(first);
  EXPECT_FALSE(memory().Request(1, {}, {}));
}

TEST_F(JobMemory, AJobWithoutAGrantHoldsLittleAndThenWaitsItsTurn) {
  constexpr size_t kMegabyte = 1 << 20;
  Allowance first(memory(), share());
  Allowance second(memory(), share());
  EXPECT_FALSE(first.IsFull(1000));
  EXPECT_EQ(memory().used(), 0);
  EXPECT_FALSE(first.IsFull(kMegabyte));
  EXPECT_TRUE(first.IsFull(4 * kMegabyte));
  EXPECT_FALSE(second.IsFull(1000));
  EXPECT_TRUE(second.IsFull(kMegabyte));

  auto waiting = std::async(std::launch::async, [&] { second.EndTransaction({}); });
  EXPECT_EQ(waiting.wait_for(Millis(50)), std::future_status::timeout);
  // The first stops asking once it has been idle for a transaction.
  std::stop_source stopped;
  stopped.request_stop();
  first.EndTransaction(stopped.get_token());
  first.EndTransaction({});
  waiting.get();
  EXPECT_FALSE(second.IsFull(kMegabyte));
  EXPECT_TRUE(first.IsFull(kMegabyte));
}

}  // namespace
}  // namespace freshet::job
