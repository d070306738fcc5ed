#include "stream/faults.h"

#include "stream/options.h"

namespace freshet::stream {

Result<Handling> HandlingOf(const Properties& options) {
  return static_cast<Handling>(
      TRY(ChoiceOf(options, kHandlingOption, {"terminate", "ignore", "ignore_and_log"})));
}

Result<bool> SkipsLostRecords(const Properties& options) {
  return TRY(ChoiceOf(options, kLossOption, {"terminate", "ignore"})) == 1;
}

Result<std::unique_ptr<Faults>> Faults::Open(const Context& context, const QueryDefinition& query,
                                             Producer* of_sink) {
  std::unique_ptr<Faults> faults(new Faults(query.source, TRY(HandlingOf(query.options))));
  if (faults->handling_ != Handling::kLog) return faults;
  const std::string store = TextOf(query.options, kErrorStoreOption);
  if (store != query.sink.store)
    faults->own_ = TRY(OpenProducer(context, store, "", query.options));
  faults->producer_ = faults->own_ ? faults->own_.get() : of_sink;
  faults->log_ = TRY(faults->producer_->To(TextOf(query.options, kErrorTopicOption)));
  return faults;
}

Result<bool> Faults::Handle(const Record& record, const std::string& cause) {
  last = Error{Errc::kMalformed, fmt::format("{}: {:.1000}", PlaceOf(source_, record), cause)};
  halted = handling_ == Handling::kTerminate;
  if (handling_ != Handling::kLog) return !halted;
  const Properties headers{
      {"freshet.error.topic", source_.in_topic() ? source_.topic : format_as(source_.path)},
      {"freshet.error.partition", fmt::to_string(record.partition.bucket)},
      {"freshet.error.offset", fmt::to_string(record.offset)},
      {"freshet.error.cause", fmt::format("{:.1000}", cause)}};
  // A record whose time the error topic refuses gets the present one.
  const Timestamp time = log_.CheckTime(record.time) ? record.time : Timestamp();
  Status sent = producer_->Send(log_, {record.key, record.value, time, record.message, &headers});
  // The headers still say where it is.
  if (!sent && sent.error().code == Errc::kTooLarge)
    sent = producer_->Send(log_, {.more_headers = &headers});
  return sent.transform([] { return true; });
}

}  // namespace freshet::stream
