#include "cluster/etcd/recovery.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <ranges>
#include <set>

#include "cluster/etcd/history.h"
#include "cluster/layout.h"

namespace freshet::cluster {
namespace {

constexpr Millis kRecoveryPoll{200};
constexpr size_t kRewrittenAtOnce = 500'000;
// For the prefix of a key, and the framing of its change.
constexpr size_t kChangeOverhead = 100;

// How new a server's copy is: its generation plus one, and its last revision. Both are 0 if it has
// nothing that etcd lacks.
using Newness = std::pair<int64_t, int64_t>;

// One look at etcd, and what this node does about it. kBusy says what it has to wait for.
class RecoveryStep {
 public:
  RecoveryStep(Etcd& etcd, const EtcdEntries& saved, const Settings& settings, EtcdEntries present)
      : etcd_(etcd),
        saved_(saved),
        settings_(settings),
        present_(std::move(present)),
        own_(History::Of(saved)),
        etcds_(History::Of(present_)),
        ahead_(own_.IsAheadOf(etcds_)),
        source_(ahead_ ? saved : present_) {}

  Status Run() {
    // Enrolment founds a cluster where there is none, and refuses the folder of another.
    if (!TRY(IsSameCluster(present_, saved_.empty() ? present_ : saved_))) return {};
    if (own_.generation < etcds_.generation) TRY(CheckWasIncluded());
    return TakePart();
  }

 private:
  [[nodiscard]] Status CheckWasIncluded() const {
    const auto record = present_.find(own_.recovered_key());
    const Json last =
        Json::parse(record == present_.end() ? "" : *record->second.value, nullptr, false);
    if (!last.is_object() ||
        !std::ranges::all_of(last, [](const Json& each) { return each.is_number(); }))
      return Fail(Errc::kDamaged, "etcd's key {} is damaged", own_.recovered_key());
    if (History{own_.generation, last.get<History::Stamps>()}.Includes(own_.stamps)) return {};
    return Fail(
        Errc::kInvalidConfig,
        "etcd was restored from a snapshot, and the cluster has gone on without changes that "
        "{} has seen, so its data may not fit the catalog; move it away, and start this "
        "server with an empty data.dir",
        settings_.data_dir);
  }

  Status TakePart() {
    if (!ahead_ && Under(present_, etcds_.recovery_prefix()).empty()) return {};
    TRY(MakeOffer());
    Servers absent;
    const Layout layout = TRY(ParseLayout(source_));
    for (const auto& [id, server] : layout.servers) {
      if (server.tag != Tag::kPermanentOffline && !present_.contains(KeyOfOffer(id)))
        absent.push_back(id);
    }
    if (!absent.empty())
      return Fail(Errc::kBusy,
                  "etcd has been restored from a snapshot, and gets its later changes back once "
                  "these servers have been restarted too: {}. Start one whose disk is lost with an "
                  "empty data.dir",
                  fmt::join(absent, ", "));
    if (TRY(FindBestOffer()) != KeyOfOffer(settings_.server_id))
      return Fail(Errc::kBusy, "another server is giving etcd its later changes back");
    return Rewrite();
  }

  [[nodiscard]] std::string KeyOfOffer(ServerId id) const {
    return fmt::format("{}offer/{}", etcds_.recovery_prefix(), id);
  }

  Status MakeOffer() {
    Newness offer;
    if (ahead_) {
      offer.first = own_.generation + 1;
      for (const int64_t revision : own_.stamps | std::views::values)
        offer.second = std::max(offer.second, revision);
    }
    const std::string text = Json(offer).dump();
    Etcd::Entry& posted = present_[KeyOfOffer(settings_.server_id)];
    if (posted.value == text) return {};
    posted = {KeyOfOffer(settings_.server_id), text};
    return Commit(etcds_.SetRecoveryKey(fmt::format("offer/{}", settings_.server_id), text))
        .transform([](int64_t) {});
  }

  // Returns its key. Of equal offers it is the first.
  [[nodiscard]] Result<std::string> FindBestOffer() const try {
    return std::ranges::max(
               Under(present_, etcds_.recovery_prefix() + "offer/"), {},
               [](const Etcd::Entry& entry) { return Json::parse(*entry.value).get<Newness>(); })
        .key;
  } catch (const Json::exception&) {
    return Fail(Errc::kDamaged, "etcd's keys below {} are damaged", etcds_.recovery_prefix());
  }

  // What etcd is to hold in the next generation.
  [[nodiscard]] Result<EtcdEntries> ListWanted() const {
    EtcdEntries wanted = source_;
    std::erase_if(wanted, [](const auto& entry) {
      return entry.first.starts_with(kMemberPrefix) || entry.first.starts_with(kStampPrefix) ||
             entry.first.starts_with(kRecoveryPrefix);
    });
    const Layout layout = TRY(ParseLayout(source_));
    for (const auto& [id, stored] : layout.placements) {
      // A session is a revision, which a new member could get again, and so lead in an old epoch.
      Placement placement = *stored;
      placement.session = 0;
      wanted[KeyOfBucket(id)].value = Replace(placement).changes.front().value;
    }
    const History& last = ahead_ ? own_ : etcds_;
    wanted[last.recovered_key()].value = Json(last.stamps).dump();
    return wanted;
  }

  // It takes several changes. The last ends the generation, so until then a crash leaves the
  // recovery to be done again, and a second writer stops the first.
  Status Rewrite() {
    const Etcd::Transaction claim = etcds_.SetRecoveryKey("writer", "");
    const Etcd::Condition claimed{.key = claim.changes.front().key, .revision = TRY(Commit(claim))};
    const EtcdEntries held = ByKey(TRY(etcd_.Load()).entries);
    EtcdEntries changes = TRY(ListWanted());
    for (const auto& [key, entry] : held) {
      const auto [wanted, gone] = changes.try_emplace(key, key);
      if (!gone && wanted->second.value == entry.value) changes.erase(wanted);
    }

    Etcd::Transaction some{{claimed}};
    Etcd::Transaction last{{claimed}};
    size_t bytes = 0;
    for (const auto& [key, entry] : changes) {
      if (key.starts_with(kStampPrefix) || key.starts_with(kRecoveryPrefix) ||
          key.starts_with(kRecoveredPrefix)) {
        last.changes.emplace_back(key, entry.value);
        continue;
      }
      const size_t size = kChangeOverhead + key.size() + entry.value.value_or("").size();
      if (bytes > 0 && bytes + size > kRewrittenAtOnce) {
        TRY(Commit(some));
        some.changes.clear();
        bytes = 0;
      }
      some.changes.emplace_back(key, entry.value);
      bytes += size;
    }
    TRY(Commit(some));
    TRY(Commit(last));
    spdlog::info("etcd had been restored from a snapshot, and has its later changes back");
    return {};
  }

  Result<int64_t> Commit(const Etcd::Transaction& transaction) {
    if (const int64_t revision = TRY(etcd_.Commit({&transaction, 1}, {})); revision > 0)
      return revision;
    return Fail(Errc::kBusy, "another server is giving etcd its later changes back");
  }

  Etcd& etcd_;
  const EtcdEntries& saved_;
  const Settings& settings_;
  EtcdEntries present_;
  const History own_;
  const History etcds_;
  const bool ahead_;
  const EtcdEntries& source_;  // The newer of the two.
};

}  // namespace

Status RecoverEtcd(Etcd& etcd, const EtcdEntries& saved, const Settings& settings,
                   const std::function<bool()>& interrupted) {
  for (std::set<std::string> told;; std::this_thread::sleep_for(kRecoveryPoll)) {
    const Status done = etcd.Load().and_then([&](Etcd::Snapshot present) {
      return RecoveryStep(etcd, saved, settings, ByKey(std::move(present.entries))).Run();
    });
    if (done || !MayPass(done.error()) || interrupted()) return done;
    if (told.insert(done.error().message).second) spdlog::warn("waiting: {}", done.error().message);
  }
}

}  // namespace freshet::cluster
