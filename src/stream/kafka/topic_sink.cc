// A Kafka transaction can hold nothing of ours but a group's offsets. So the progress is first
// saved here as pending, and the transaction commits only its number.

#include "base/units.h"
#include "stream/kafka/stores.h"
#include "stream/kafka/topic_writer.h"

namespace freshet::stream {
namespace {

class TopicSink final : public Sink {
 public:
  TopicSink(const Context& context, const QueryDefinition& query)
      : transactions_(context.node().transactions()),
        marker_(transactions_, query.id, query.start),
        same_store_(query.source.store == query.sink.store),
        consumed_{"freshet-" + query.id, (same_store_ ? query.source : query.sink).topic} {}

  Status Open(const Context& context, const QueryDefinition& query, std::vector<Field> key) {
    TRY(marker_.Claim());
    producer_ = TRY(OpenProducer(context, query.sink.store, consumed_.group, query.options));
    writer_ = TRY(TopicWriter::Open(context, *producer_, query.sink, std::move(key)));
    // Only now has the last transaction ended.
    const std::string note =
        TRY(CommittedNote(context, query.sink.store, consumed_.group, consumed_.topic));
    committed_ = ParseInteger(note, 0, INT64_MAX).value_or(0);
    return {};
  }

  Result<Progress> Recover() override {
    TRY(transactions_.CheckFinished());
    const ProgressMarker::Saved saved = TRY(marker_.Load());

    last_ =
        saved.pending && saved.pending->sequence == committed_ ? *saved.pending : saved.confirmed;
    if (committed_ > last_.sequence)
      return Fail(Errc::kDamaged,
                  "Kafka has transaction {} of this query, but this server knows only {}: its data "
                  "is an older copy, or another server runs the query",
                  committed_, last_.sequence);
    pending_ = saved.pending.has_value();
    return last_;
  }

  Status Add(const Outgoing& record) override { return writer_->Add(record); }

  Status Commit(const Progress& progress) override {
    Progress next = progress;
    pending_ = producer_->dirty();
    next.sequence = last_.sequence + (pending_ ? 1 : 0);
    TRY(marker_.Save(pending_ ? ProgressMarker::Saved{last_, next} : ProgressMarker::Saved{next}));
    // Where it can, the group has the real offsets, so that Kafka's own tools show the lag.
    consumed_.positions = same_store_ ? next.positions : Positions();
    consumed_.positions.try_emplace({});
    consumed_.note = fmt::to_string(next.sequence);
    TRY(producer_->Commit(&consumed_));
    last_ = std::move(next);
    return {};
  }

  // Kafka forgets the offsets of a group that has been idle for long.
  Status Settle() override {
    rd_kafka_poll(producer_->client().handle(), 0);
    return std::exchange(pending_, false) ? marker_.Save({last_}) : Status();
  }

  Producer* producer() override { return producer_.get(); }

 private:
  Transactions& transactions_;
  ProgressMarker marker_;
  const bool same_store_;
  Producer::Consumed consumed_;
  std::unique_ptr<Producer> producer_;
  std::unique_ptr<TopicWriter> writer_;
  int64_t committed_ = 0;  // What Kafka had at the start.
  Progress last_;
  bool pending_ = false;  // Whether the marker has a transaction that it does not know the end of.
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenTopicSink(const Context& context, const QueryDefinition& query,
                                            std::vector<Field> key) {
  auto sink = std::make_unique<TopicSink>(context, query);
  TRY(sink->Open(context, query, std::move(key)));
  return sink;
}

}  // namespace freshet::stream
