#include "base/machine.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "base/background.h"

namespace freshet {
namespace {

TEST(Machine, BackgroundThreadsGetTheirPriorityBackWhereThatIsAllowed) {
  const int usual = getpriority(PRIO_PROCESS, gettid());
  std::latch lowered(1);
  std::latch restored(1);
  const std::jthread background([&] {
    LowerPriority();
    lowered.count_down();
    restored.wait();
    const int found = getpriority(PRIO_PROCESS, gettid());
    const bool allowed = setpriority(PRIO_PROCESS, gettid(), usual) == 0;
    EXPECT_EQ(found, allowed ? usual : 19);
  });
  lowered.wait();
  RestorePriorities();
  restored.count_down();
}

}  // namespace
}  // namespace freshet
