// A Kafka transaction can hold nothing of ours but a group's offsets. So the progress is first
// saved here as pending, and the transaction commits only its number. Changes to the query's
// state are prepared with the pending progress, and then end as Kafka's transaction did.

#include "base/units.h"
#include "stream/faults.h"
#include "stream/kafka/stores.h"
#include "stream/kafka/topic_writer.h"
#include "stream/options.h"

namespace freshet::stream {
namespace {

// Kafka forgets the offsets of a group that has been idle for long, a week by default.
constexpr std::chrono::hours kRenewalInterval{1};

class TopicSink final : public Sink {
 public:
  TopicSink(const Context& context, const QueryDefinition& query)
      : marker_(context.transactions, query.id, query.start, context.claim),
        told_by_user_(TextOf(query.options, kLastTransactionOption)),
        same_store_(query.source.store == query.sink.store),
        consumed_{"freshet-" + query.id, (same_store_ ? query.source : query.sink).topic} {}

  Status Open(const Context& context, const QueryDefinition& query, std::vector<Field> key) {
    producer_ = TRY(OpenProducer(context, query.sink.store, consumed_.group, query.options));
    writer_ = TRY(TopicWriter::Open(context, *producer_, query.sink, std::move(key)));
    // Only now has the last transaction ended.
    const std::string note =
        TRY(CommittedNote(context, query.sink.store, consumed_.group, consumed_.topic));
    if (const auto number = ParseInteger(note, 0, INT64_MAX)) committed_ = *number;
    return {};
  }

  Result<Progress> Recover() override {
    const ProgressMarker::Saved saved = TRY(marker_.Load());
    const bool went_through = saved.pending && TRY(WentThrough(*saved.pending));
    last_ = went_through ? *saved.pending : saved.confirmed;
    if (committed_ > last_.sequence)
      return Fail(Errc::kDamaged,
                  "Kafka has transaction {} of this query, but this server knows only {}: its data "
                  "is an older copy, or another server runs the query",
                  *committed_, last_.sequence);
    if (saved.prepared) TRY(marker_.Decide(*saved.prepared, went_through, last_));
    pending_ = saved.pending && !saved.prepared;
    // From here on, a group without a number has been forgotten, and is not merely new.
    if (!committed_) TRY(RenewGroup());
    return last_;
  }

  Status Add(const Outgoing& record) override { return writer_->Add(record); }

  Status Commit(const Progress& progress, std::span<const Part> state) override {
    Progress next = progress;
    const bool sent = producer_->dirty();
    next.sequence = last_.sequence + (sent ? 1 : 0);
    if (!sent) {
      TRY(marker_.Save({next}, state));
    } else if (state.empty()) {
      TRY(marker_.Save({last_, next}));
      TRY(CommitInKafka(next));
    } else {
      const int64_t prepared = TRY(marker_.Prepare({last_, next}, state));
      TRY(CommitInKafka(next));
      TRY(marker_.Decide(prepared, true, next));
    }
    pending_ = sent && state.empty();
    last_ = std::move(next);
    return {};
  }

  Status Settle() override {
    rd_kafka_poll(producer_->client().handle(), 0);
    if (std::exchange(pending_, false)) TRY(marker_.Save({last_}));
    return std::chrono::steady_clock::now() < next_renewal_ || producer_->dirty() ? Status()
                                                                                  : RenewGroup();
  }

  Producer* producer() override { return producer_.get(); }

 private:
  [[nodiscard]] Result<bool> WentThrough(const Progress& pending) const {
    if (committed_) return *committed_ == pending.sequence;
    if (const auto told = ParseInteger(told_by_user_, pending.sequence - 1, pending.sequence))
      return *told == pending.sequence;
    return Fail(
        Errc::kInvalidConfig,
        "Kafka has forgotten the group {0}, and so whether transaction {1} of this query "
        "was committed. If the topic has its records, RESTART QUERY ... WITH ('{2}' = {1}); "
        "to write them again, give {3}",
        consumed_.group, pending.sequence, kLastTransactionOption, pending.sequence - 1);
  }

  Status CommitInKafka(const Progress& progress) {
    // Where it can, the group has the real offsets, so that Kafka's own tools show the lag.
    consumed_.positions = same_store_ ? progress.positions : Positions();
    consumed_.positions.try_emplace({});
    consumed_.note = fmt::to_string(progress.sequence);
    next_renewal_ = std::chrono::steady_clock::now() + kRenewalInterval;
    return producer_->Commit(&consumed_);
  }

  Status RenewGroup() {
    TRY(producer_->Begin());
    return CommitInKafka(last_);
  }

  ProgressMarker marker_;
  const std::string told_by_user_;
  const bool same_store_;
  Producer::Consumed consumed_;
  std::unique_ptr<Producer> producer_;
  std::unique_ptr<TopicWriter> writer_;
  std::optional<int64_t> committed_;  // What Kafka had at the start.
  std::chrono::steady_clock::time_point next_renewal_ =
      std::chrono::steady_clock::now() + kRenewalInterval;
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
