#include "cluster/clone/key_clone.h"

#include "clone/clone.pb.h"
#include "cluster/remote/messages.h"

namespace freshet::cluster {
namespace {

using Entries = google::protobuf::RepeatedPtrField<pb::KeysAnswer::Entry>;

// Of the rows that are looked at for one answer.
constexpr int64_t kMaxScannedRows = 1'000'000;

class KeySource {
 public:
  KeySource(BucketReplica::Keys keys, std::string_view present) : keys_(std::move(keys)) {
    present_.Decode(present);
  }

  Status Next(uint64_t max_bytes, pb::KeysAnswer& answer) {
    answer.set_end(std::to_underlying(keys_.rows->end()));
    uint64_t bytes = 0;
    int64_t scanned = 0;
    const auto full = [&] { return bytes >= max_bytes || ++scanned > kMaxScannedRows; };
    const auto send = [&](const KeyStore::Row& row, Entries& entries) {
      pb::KeysAnswer::Entry& entry = *entries.Add();
      entry.set_key(row.key);
      entry.set_value(row.value);
      entry.set_offset(std::to_underlying(row.offset));
      bytes += row.key.size() + row.value.size();
    };
    if (TRY(keys_.rows->Visit([&](const KeyStore::Row& row) {
          if (full()) return false;
          present_.Has(row.offset) ? kept_.Add(row.offset) : send(row, *answer.mutable_rows());
          summary_.set_rows(summary_.rows() + 1);
          return true;
        })))
      return {};
    // Several can have one offset, so all are sent.
    if (keys_.tombstones && TRY(keys_.tombstones->Visit([&](const KeyStore::Row& row) {
          if (full()) return false;
          send(row, *answer.mutable_tombstones());
          summary_.set_tombstones(summary_.tombstones() + 1);
          return true;
        })))
      return {};
    present_.Remove(kept_);
    summary_.set_gone(present_.Encode());
    *answer.mutable_summary() = summary_;
    return {};
  }

 private:
  BucketReplica::Keys keys_;
  OffsetSet present_;
  OffsetSet kept_;
  pb::KeysAnswer::Summary summary_;
};

// Until the end the store keeps the offset that it had, which is before the log's start. So
// whatever a crash leaves is known to be incomplete.
class KeyReceiver {
 public:
  KeyReceiver(LocalStore& store, Bucket& bucket, KeyStore::State old)
      : store_(store),
        keys_(*store.storage().keys),
        bucket_(bucket),
        id_(bucket.id().storage()),
        old_(old) {}

  Result<OffsetSet> Begin() {
    TRY(Exclusively([&] { return keys_.Drop(TombstonesOf(id_)); }));
    OffsetSet present;
    TRY(VisitStored([&](const KeyStore::Row& row) { return present.Add(row.offset), Status(); }));
    return present;
  }

  Status Add(const pb::KeysAnswer& answer) {
    for (const auto& entry : answer.rows())
      TRY(Add(rows_, {entry.key(), entry.value(), Offset{entry.offset()}}));
    for (const auto& entry : answer.tombstones())
      TRY(Add(tombstones_, {entry.key(), entry.value(), Offset{entry.offset()}}));
    return {};
  }

  Status Flush() { return Store(old_, old_); }

  Status Finish(Offset end, const pb::KeysAnswer::Summary& summary) {
    TRY(Flush());
    OffsetSet gone;
    gone.Decode(summary.gone());
    if (!gone.empty())
      TRY(VisitStored([&](const KeyStore::Row& row) {
        return gone.Has(row.offset) ? Add(rows_, {row.key, "", row.offset}) : Status();
      }));
    return Store({end, summary.rows()}, {end, summary.tombstones()});
  }

 private:
  Status Exclusively(const std::function<Status()>& change) {
    const auto paused = store_.checkpointer().Pause();
    return bucket_.CheckOnline().and_then(change);
  }

  Status VisitStored(const KeyStore::RowSink& visit) {
    for (const auto reader = TRY(keys_.Read(id_)); const auto row = TRY(reader->Peek());
         reader->Next())
      TRY(visit(*row));
    return {};
  }

  Status Add(std::vector<KeyEntry::Ptr>& entries, const KeyStore::Row& row) {
    bytes_ +=
        entries
            .emplace_back(KeyEntry::Make(row.key, row.value, row.offset, KeyEntry::State::kFrozen))
            ->footprint();
    return bytes_ < 2 * store_.storage().budget.rowset_buffer() ? Status() : Flush();
  }

  Status Store(KeyStore::State rows, KeyStore::State tombstones) {
    std::vector<KeyStore::Delta> deltas{{id_, rows, rows_}};
    if (!bucket_.table()->info->options.sequence_column.empty())
      deltas.emplace_back(TombstonesOf(id_), tombstones, tombstones_);
    TRY(store_.Admit(bytes_));
    TRY(Exclusively([&]() -> Status {
      // Its log may have started anew once more.
      if (rows.end != old_.end && rows.end < bucket_.progress().start)
        return Fail(Errc::kBusy, "the log has moved on");
      TRY(keys_.Store(deltas));
      return bucket_.replica().ReloadKeys();
    }));
    rows_.clear();
    tombstones_.clear();
    bytes_ = 0;
    return {};
  }

  LocalStore& store_;
  KeyStore& keys_;
  Bucket& bucket_;
  const StorageId id_;
  const KeyStore::State old_;
  std::vector<KeyEntry::Ptr> rows_;
  std::vector<KeyEntry::Ptr> tombstones_;
  uint64_t bytes_ = 0;
};

}  // namespace

Status CloneKeys(const Context& context, ServerId leader, Bucket& bucket, const Pace& pace,
                 const AwaitLog& await_log) {
  LocalStore& store = context.store;
  KeyReceiver receiver(store, bucket,
                       TRY(store.storage().keys->StateOf(bucket.id().storage())).value_or({}));
  pb::KeysRequest request;
  Fill(*request.mutable_bucket(), bucket.id());
  request.set_present(TRY(receiver.Begin()).Encode());
  for (Peers::Session peer_session(context.peers, leader);; request.clear_present()) {
    request.set_max_bytes(context.throttle.step());
    const auto answer = peer_session.Ask<pb::KeysAnswer>("clone keys", request);
    if (!answer) return TRY(receiver.Flush()), std::unexpected(answer.error());
    TRY(receiver.Add(*answer));
    if (const Status paced = pace(request.ByteSizeLong() + answer->ByteSizeLong()); !paced)
      return receiver.Flush().and_then([&] { return paced; });
    if (!answer->has_summary()) continue;
    TRY(await_log(Offset{answer->end()}));
    return receiver.Finish(Offset{answer->end()}, answer->summary());
  }
}

Peers::Serving ServeKeyClones(const Context& context) {
  return context.peers.Offer<pb::KeysRequest, pb::KeysAnswer>(
      "clone keys",
      [&context](const pb::KeysRequest& request, pb::KeysAnswer& answer,
                 Peers::Held& held) -> Status {
        if (!held) {
          const auto bucket = TRY(context.peers.FindLed(IdOf(request.bucket()))).bucket;
          TRY(context.store.PrepareCapture(*bucket));
          held =
              std::make_shared<KeySource>(TRY(bucket->replica().CaptureKeys()), request.present());
        }
        return std::static_pointer_cast<KeySource>(held)->Next(request.max_bytes(), answer);
      });
}

}  // namespace freshet::cluster
