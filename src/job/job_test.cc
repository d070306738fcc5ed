#include "base/background.h"
#include "job/roster.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet::job {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

using Work = std::function<Result<Next>(const Attempt&)>;

// Its definition is its id, with a `-` before it if it is stopped.
class ScriptedJob final : public Job {
 public:
  ScriptedJob(const std::string& id, State wanted, const Work& work)
      : Job({id, "pipeline/" + id, id, "a remedy", wanted}), work_(work) {}

  Result<Next> Run(const Attempt& attempt) override { return work_(attempt); }
  std::string Figures() override { return "figures of " + description().id; }

 private:
  const Work& work_;
};

class JobTest : public testing::Test {
 protected:
  JobTest() { Must(sim.Open()); }

  StatusStore& statuses() { return sim.node->supervisor().statuses(); }

  void Load(size_t most_at_once = SIZE_MAX) {
    const auto make = [this](const std::string& definition,
                             const Roster::Handle&) -> Result<Roster::Handle> {
      if (definition.empty()) return Fail(Errc::kDamaged, "it has no id");
      const bool stopped = definition.starts_with('-');
      return std::make_shared<ScriptedJob>(definition.substr(stopped ? 1 : 0),
                                           stopped ? State::kStopped : State::kRunning, work);
    };
    roster.emplace(sim.node->supervisor(), Roster::Kind{"pipeline/", "tests", make, most_at_once});
    Must(roster->Load());
  }

  void Reboot() {
    roster.reset();
    Must(statuses().Save(false));
    sim.Reboot();
    Load();
  }

  Status Put(const std::string& id, const std::optional<std::string>& definition) {
    if (!roster->stored().All()->contains(id)) return roster->Put(id, definition, nullptr);
    return roster->Put(id, definition, [](const std::string&) { return true; });
  }

  JobStatus StatusOf(const std::string& id) {
    return roster->Reports(std::array{roster->Find(id)}).front().status;
  }

  JobStatus Await(const std::string& id, State state) {
    for (int tries = 0; tries < 10'000 && StatusOf(id).state != state; ++tries)
      Sleep(Millis(2), {});
    EXPECT_EQ(StatusOf(id).state, state);
    return StatusOf(id);
  }

  static Result<Next> WorkUntilStopped(const Attempt& attempt) {
    attempt.monitor.SetState(State::kRunning);
    Sleep(std::chrono::hours(1), attempt.stop);
    return Next::kAgain;
  }

  SimNode sim;
  Work work = WorkUntilStopped;
  std::optional<Roster> roster;
};

TEST_F(JobTest, ADefinitionIsChangedOnlyByWhoeverHasReadTheNewest) {
  StoredJobs jobs(*sim.node->storage().shared, "pipeline/");
  Must(jobs.Load());
  const auto read_first = [](const std::string& stored) { return stored == "first"; };
  Must(jobs.Put("job", "first", nullptr));
  EXPECT_TRUE(Failed(jobs.Put("job", "rival", nullptr), Errc::kConflict));
  Must(jobs.Put("job", "second", read_first));
  EXPECT_TRUE(Failed(jobs.Put("job", std::nullopt, read_first), Errc::kConflict));
  EXPECT_EQ(jobs.All()->at("job").definition, "second");
  EXPECT_TRUE(Failed(jobs.Put("dropped", "again", read_first), Errc::kConflict));
}

TEST_F(JobTest, ThePauseDoublesUpToTheLongest) {
  const auto pause = [](int failures) {
    return Backoff(failures, Millis(100), Millis(500)).count();
  };
  EXPECT_THAT((std::array{pause(1), pause(2), pause(3), pause(4), pause(1000)}),
              ElementsAre(100, 200, 400, 500, 500));
}

TEST_F(JobTest, AnErrorThatMayPassIsTriedAgainAndFencesTheAttemptBefore) {
  std::vector<std::vector<Marker>> claims;
  work = [&](const Attempt& attempt) -> Result<Next> {
    EXPECT_EQ(attempt.first, claims.empty());
    claims.push_back(attempt.claim);
    if (claims.size() < 3) return Fail(Errc::kBusy, "away");
    return Next::kDone;
  };
  Load();
  roster->Start();
  Must(Put("a", "a"));
  EXPECT_EQ(Await("a", State::kFinished).error->message, "away");
  ASSERT_EQ(claims.size(), 3);
  Transactions& transactions = sim.node->transactions();
  EXPECT_TRUE(Failed(transactions.CommitMarkers({{"position", "1"}}, claims[1]), Errc::kConflict));
  Must(transactions.CommitMarkers({{"position", "1"}}, claims[2]));
  Must(sim.node->supervisor().Retire(*roster->Find("a")));
  EXPECT_TRUE(Failed(transactions.CommitMarkers({{"position", "2"}}, claims[2]), Errc::kConflict));
}

TEST_F(JobTest, ErrorsAndNoticesOutliveAPowerCutButNotTheirJob) {
  work = [](const Attempt& attempt) -> Result<Next> {
    for (const char* notice : {"twice", "once", "twice"}) attempt.monitor.AddNotice(notice);
    return Fail(Errc::kMalformed, "a bad record");
  };
  Load();
  roster->Start();
  Must(Put("a", "a"));
  Await("a", State::kFailed);
  Must(Put("a", "-a"));
  Reboot();
  const JobStatus status = StatusOf("a");
  EXPECT_EQ(status.state, State::kStopped);
  EXPECT_EQ(status.error->message, "a bad record");
  EXPECT_THAT(status.notices, ElementsAre(Field(&Notice::count, 2), Field(&Notice::text, "once")));

  work = WorkUntilStopped;
  roster->Start();
  Must(Put("a", "a"));
  EXPECT_FALSE(Await("a", State::kRunning).error);
  Reboot();
  EXPECT_FALSE(StatusOf("a").error);
  EXPECT_EQ(StatusOf("a").notices.size(), 2);

  // The power goes before the status has been removed.
  Must(Put("a", std::nullopt));
  roster.reset();
  sim.Reboot();
  Load();
  Must(statuses().Save(false));
  EXPECT_THAT(Must(sim.node->storage().shared->Scan("job-status/")), IsEmpty());
}

TEST_F(JobTest, ADamagedStatusIsLostAndANewerOneIsRefused) {
  Must(sim.node->storage().shared->Commit({{"pipeline/a", "-a"}, {"job-status/pipeline/a", "{"}}));
  Reboot();
  EXPECT_FALSE(StatusOf("a").error);
  roster.reset();
  Must(sim.node->storage().meta->Commit({{"job-status/pipeline/a", R"({"version": 2})"}}));
  EXPECT_TRUE(Failed(sim.Open(), Errc::kNewerFormat));
}

TEST_F(JobTest, JobsBeyondTheLimitWaitTheirTurnInOrder) {
  Load(1);
  roster->Start();
  for (const char* id : {"c", "b", "a"}) Must(Put(id, id));
  Await("c", State::kRunning);
  EXPECT_EQ(StatusOf("b").state, State::kStarting);
  Must(Put("c", "-c"));
  EXPECT_EQ(StatusOf("c").state, State::kStopped);
  Await("b", State::kRunning);
  EXPECT_EQ(StatusOf("a").state, State::kStarting);
}

TEST_F(JobTest, ADefinitionThatCannotBeReadHoldsUpNoOther) {
  Load();
  roster->Start();
  EXPECT_TRUE(Failed(Put("a", ""), Errc::kDamaged));
  std::ignore = Put("b", "b");
  Await("b", State::kRunning);
}

}  // namespace
}  // namespace freshet::job
