#include "cluster/remote/remote_bucket.h"

#include "cluster/remote/messages.h"

namespace freshet::cluster {
namespace {

class SentBatch final : public LoggedBatch {
 public:
  static Result<SentBatch> Parse(std::string_view batch, std::string_view annex) {
    SentBatch sent;
    sent.header_ = TRY(BatchHeader::Parse(batch));
    ByteReader records(annex);
    sent.annotation_ = DecodeAnnexRecord(sent.header_, records).value_or(Annotation());
    sent.bytes_ = batch;
    return sent;
  }

  [[nodiscard]] const BatchHeader& header() const override { return header_; }
  [[nodiscard]] const Annotation& annotation() const override { return annotation_; }
  // The sender has checked it, and the call its own bytes.
  Result<std::string_view> ReadChecked() override { return bytes_; }

 private:
  BatchHeader header_;
  Annotation annotation_;
  std::string_view bytes_;
};

class RemoteBucket final : public BucketReader {
 public:
  RemoteBucket(LocalStore& store, Peers& peers, ServerId server, const BucketId& id,
               OffsetRange bounds, std::shared_ptr<const TableInfo> table)
      : store_(store),
        peers_(peers),
        server_(server),
        id_(id),
        bounds_(bounds),
        keyed_(table->keyed()),
        info_(std::move(table)) {}

  [[nodiscard]] const BucketId& id() const override { return id_; }
  [[nodiscard]] std::shared_ptr<const Table> table() const override {
    // Most are found only for their bounds.
    std::call_once(made_, [&] { table_.emplace(store_.catalog(), info_); });
    return table_->Get();
  }
  [[nodiscard]] bool keyed() const override { return keyed_; }
  [[nodiscard]] Offset tiered() const override { return store_.storage().tiered.Of(id_); }
  [[nodiscard]] Status CheckOnline() const override { return store_.buckets().CheckExists(id_); }

  [[nodiscard]] Result<OffsetRange> Bounds() const override { return bounds_; }
  std::shared_ptr<std::atomic<Offset>> Pin() override {
    return std::make_shared<std::atomic<Offset>>(bounds_.begin);
  }
  void Watch(Offset /*seen*/, std::weak_ptr<Watcher> /*watcher*/) override {}

  Result<Offset> Visit(OffsetRange offsets, Annotations annotations,
                       const BatchVisitor& visit) override {
    while (offsets.begin < offsets.end) {
      pb::BucketRequest request = RequestFor(id_, offsets);
      request.set_annotations(annotations == Annotations::kRead);
      const pb::Values sent = TRY(Ask("batches", request));
      for (int i = 0; i + 1 < sent.values_size(); i += 2) {
        SentBatch batch = TRY(SentBatch::Parse(sent.values(i), sent.values(i + 1)));
        offsets.begin = batch.header().end();
        if (!TRY(visit(batch))) return offsets.begin;
      }
    }
    return offsets.begin;
  }

  Result<OffsetSet> Superseded(OffsetRange offsets) override {
    OffsetSet superseded;
    superseded.Decode(TRY(Ask("superseded", RequestFor(id_, offsets))).values(0));
    return superseded;
  }

  Status Lookup(std::span<const std::string_view> keys, const ValueVisitor& visit) override {
    return VisitValues("lookup", keys, visit);
  }

  Status LookupPrefix(std::string_view prefix, const ValueVisitor& visit) override {
    return VisitValues("prefix", {&prefix, 1}, visit);
  }

 private:
  Status VisitValues(std::string_view method, std::span<const std::string_view> keys,
                     const ValueVisitor& visit) {
    pb::BucketRequest request = RequestFor(id_);
    for (const std::string_view key : keys) request.add_keys(key);
    const pb::Values found = TRY(Ask(method, request));
    for (const std::string& value : found.values()) TRY(visit(value));
    return {};
  }

  // That server may be keeping the log for a view, though it no longer leads.
  Result<pb::Values> Ask(std::string_view method, const pb::BucketRequest& request) {
    Result<pb::Values> answer = Peers::Session(peers_, server_).Ask<pb::Values>(method, request);
    if (answer || answer.error().code != Errc::kNotLeader) return answer;
    return peers_.AskLeader<pb::Values>(id_, method, request, {});
  }

  LocalStore& store_;
  Peers& peers_;
  const ServerId server_;
  const BucketId id_;
  const OffsetRange bounds_;
  const bool keyed_;
  const std::shared_ptr<const TableInfo> info_;
  mutable std::once_flag made_;
  mutable std::optional<CurrentTable> table_;
};

}  // namespace

Result<std::shared_ptr<BucketReader>> NewRemoteBucket(LocalStore& store, Peers& peers,
                                                      ServerId server, const BucketId& id,
                                                      OffsetRange bounds) {
  return std::make_shared<RemoteBucket>(store, peers, server, id, bounds,
                                        TRY(TableOf(store.catalog(), id)));
}

}  // namespace freshet::cluster
