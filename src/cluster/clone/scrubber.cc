#include "cluster/clone/scrubber.h"

#include <spdlog/spdlog.h>

#include "base/background.h"
#include "cluster/remote/messages.h"

namespace freshet::cluster {
namespace {

// After damage that cannot be repaired, whose readers will go on stumbling.
constexpr Millis kScrubPause{5000};

}  // namespace

Scrubber::Scrubber(const Context& context)
    : context_(context),
      throttle_(context.store.storage().live),
      last_(context.store.storage().clock.Now()),
      serving_(context.peers.Offer<pb::BucketRequest, pb::Nothing>(
          "suspect",
          [&context](const pb::BucketRequest& request, pb::Nothing&, Peers::Held&) -> Status {
            TRY(context.peers.FindReplica(IdOf(request.bucket())))->suspect = true;
            return {};
          })) {}

Status Scrubber::Verify(Bucket& bucket, const std::stop_token& stop) {
  const auto pace = [&](uint64_t bytes) {
    const auto wait =
        std::chrono::floor<Millis>(throttle_.Spend(bytes) - std::chrono::steady_clock::now());
    if (wait > Millis()) Sleep(wait, stop);
    return !stop.stop_requested();
  };
  const auto graph = context_.store.rowsets().Of(bucket.id().storage());
  for (const auto& rowset : graph->all()) {
    if (!rowset->Verify()) TRY(context_.store.rowset_builder().Repair(bucket, stop));
    if (!pace(rowset->meta.bytes)) return {};
  }
  const auto pin = bucket.Pin();
  TRY(bucket.Visit(TRY(bucket.Bounds()), Annotations::kRead,
                   [&](LoggedBatch& batch) -> Result<bool> {
                     *pin = batch.header().base;
                     return pace(TRY(batch.ReadChecked()).size());
                   }));
  return {};
}

bool Scrubber::HasSoundReplica(const Bucket& bucket) const {
  const auto layout = context_.layout.Get();
  const Placement* placement = layout->FindPlacement(bucket.id().storage());
  return placement != nullptr && std::ranges::any_of(placement->in_sync, [&](ServerId id) {
           return id != context_.self() && layout->FindMember(id);
         });
}

void Scrubber::Run(const std::stop_token& stop) {
  LocalStore& store = context_.store;
  const Millis interval = context_.settings().scrub_interval;
  const Timestamp before = std::exchange(last_, store.storage().clock.Now());
  for (const std::shared_ptr<Bucket>& bucket : store.buckets().All()) {
    const StorageId id = bucket->id().storage();
    // Each has a time of its own, which restarts do not put off.
    const Millis phase =
        interval / 1024 *
        (Crc32c(fmt::format("{} {} {}", id.owner, id.bucket, context_.self())) % 1024);
    const auto period = [&](Timestamp time) {
      return (time.time_since_epoch() + phase) / interval;
    };
    if ((!bucket->suspect && period(before) == period(last_)) || bucket->progress().unfit) continue;
    const Status sound = Verify(*bucket, stop);
    bucket->suspect = false;
    const bool damaged =
        !sound && bucket->CheckOnline() &&
        (sound.error().code == Errc::kDamaged || sound.error().code == Errc::kFileMissing);
    const std::string work =
        fmt::format("checking bucket {} of table {}", id.bucket, bucket->table()->info->path);
    if (damaged && HasSoundReplica(*bucket)) {
      spdlog::error("{} has found damage, so it is copied anew: {}", work, sound.error().message);
      store.background_errors().Report(work, {});
      bucket->replica().Condemn({Errc::kDamaged, sound.error().message});
      continue;
    }
    store.background_errors().Report(
        work, damaged ? sound : Status(),
        IsInternal(bucket->id()) ? std::nullopt : std::optional(bucket->id().table));
    bucket->suspect = damaged;
    if (damaged) Sleep(kScrubPause, stop);
  }
}

}  // namespace freshet::cluster
