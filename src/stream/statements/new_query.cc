#include "stream/statements/new_query.h"

#include "base/random.h"
#include "lake/store/store.h"
#include "stream/codec/codec.h"
#include "stream/faults.h"
#include "stream/flow.h"
#include "stream/kafka/stores.h"
#include "stream/options.h"
#include "stream/rights.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

constexpr auto kResumeOption = "resume.from.query.id";
constexpr auto kQueryOptions = std::to_array<std::string_view>(
    {"starting.position", kHandlingOption, kErrorTopicOption, kErrorStoreOption, kLossOption,
     kResumeOption, "kafka.compression.type", "kafka.transaction.timeout.ms"});

struct NoWriter final : Writer {
  Status Add(const Outgoing& /*record*/) override { return {}; }
};

Result<Positions> ResumedPositions(Streams& streams, Statement& statement,
                                   const QueryDefinition& query) {
  const QueryDefinition earlier =
      TRY(FindQuery(streams, statement, query.options.at(kResumeOption)))->definition();
  if (!earlier.terminated || !earlier.source.SameEntity(query.source))
    return Fail(Errc::kInvalidConfig, "'{}': query {} must be terminated, and have the same source",
                kResumeOption, earlier.id);
  const auto saved =
      TRY(ProgressMarker(statement.backend.transactions, earlier.id, earlier.start).Load());
  if (saved.pending)
    return Fail(Errc::kInvalidConfig,
                "'{}': query {} did not learn how its last transaction ended; RESTART it, and "
                "TERMINATE it again",
                kResumeOption, earlier.id);
  return saved.confirmed.positions;
}

}  // namespace

Properties TakeQueryOptions(Properties& given) { return TakeKnown(given, kQueryOptions); }

Status CompleteFaultOptions(Streams& streams, Statement& statement, QueryDefinition& query) {
  Properties& options = query.options;
  TRY(SkipsLostRecords(options));
  TRY(ChoiceOf(options, "kafka.compression.type", {"none", "gzip", "snappy", "lz4", "zstd"}));
  TRY(CountOf(options, "kafka.transaction.timeout.ms"));
  if (TRY(HandlingOf(options)) != Handling::kLog) return {};
  options.try_emplace(kErrorStoreOption,
                      query.source.in_topic() ? query.source.store : query.sink.store);
  const std::string store = options[kErrorStoreOption] =
      TRY(SpellStore(streams, options[kErrorStoreOption]));
  if (store.empty() || !options.contains(kErrorTopicOption))
    return Fail(Errc::kInvalidConfig,
                "IGNORE_AND_LOG needs a Kafka topic, in '{}', and its store, in '{}' unless the "
                "source or the sink has it",
                kErrorTopicOption, kErrorStoreOption);
  const Relation log{.store = store, .topic = options[kErrorTopicOption]};
  TRY(CheckTopicName(log.topic));
  if (log.SameEntity(query.source) || log.SameEntity(query.sink))
    return Fail(Errc::kInvalidConfig, "'{}' must be another topic than the source's and the sink's",
                kErrorTopicOption);
  return statement.Check(Operation::kWrite, Resource::Cluster());
}

Status MakeErrorTopic(const Context& context, const QueryDefinition& query) {
  if (TRY(HandlingOf(query.options)) != Handling::kLog) return {};
  const auto client = TRY(OpenClient(context, query.options.at(kErrorStoreOption)));
  return EnsureTopic(*client, query.options.at(kErrorTopicOption));
}

Result<NewQuery> NewQuery::Parse(Streams& streams, Statement& statement, Parser& parser) {
  QueryDefinition query{.id = NewUuid(),
                        .owner = statement.session.who,
                        .created = statement.backend.storage.clock.Now(),
                        .text = std::string(statement.parser.text()),
                        .select = FoldNames(Parser(parser).Rest())};
  // Its errors should give their places in the whole statement.
  Select select = TRY(ParseSelect(parser, statement.session.database));
  query.source = TRY(FindRelation(streams, statement, select.from, Operation::kRead));
  std::vector<std::string_view> known(std::from_range, kQueryOptions);
  known.append_range(std::array{"timestamp", "source.idle.timeout.millis"});
  TRY(CheckKnown(select.options, known));
  query.options = std::move(select.options);

  Parser folded(query.select);
  BoundSelect bound =
      TRY(BoundSelect::Bind(statement.sql, query.source, TRY(ParseSelect(folded, ""))));
  return NewQuery{std::move(query), std::move(bound)};
}

Status NewQuery::Prepare(Streams& streams, Statement& statement) {
  const Context context = streams.ContextOf(statement);
  if (query.sink.SameEntity(query.source))
    return Fail(Errc::kMalformed, "a query cannot write what it reads, as it would never end");
  TRY(CheckRights(context, query));
  TRY(streams.CheckRoom(true));
  query.options.insert_range(query.source.options);
  TRY(CompleteFaultOptions(streams, statement, query));
  const Plan plan = TRY(Plan::Make(select, query));
  NoWriter writer;
  TRY(Flow::Open(statement.sql, query.source, plan, RowFormat::kCompacted, writer, {}));
  if (query.sink.in_topic()) {
    TRY(CheckContent(context, {query.sink, Side::kValue, query.sink.schema.columns}));
    if (!plan.key.empty()) TRY(CheckContent(context, {query.sink, Side::kKey, plan.KeyFields()}));
  }
  const bool latest =
      TRY(ChoiceOf(query.options, "starting.position", {"earliest", "latest"})) == 1;
  const Extents extents = TRY(ExtentsOf(context, query.source));
  if (latest) query.start = extents.ends();
  if (query.options.contains(kResumeOption)) {
    query.start = TRY(ResumedPositions(streams, statement, query));
  } else if (!latest && !query.source.in_topic() && !TRY(SkipsLostRecords(query.options))) {
    for (const auto departed = statement.backend.catalog.DepartedOf(query.source.table);
         const auto& [name, expired] : departed.expired) {
      if (expired.offsets.end == Offset{}) continue;
      return Fail(Errc::kUnsupported,
                  "partition '{}' of {} has expired, and a query cannot read its rows from the "
                  "lake; to start without them, set '{}' to IGNORE",
                  name, query.source.path, kLossOption);
    }
  }
  return {};
}

Status NewQuery::Launch(Streams& streams, Statement& statement) const {
  const Context context = streams.ContextOf(statement);
  const Plan plan = TRY(Plan::Make(select, query));
  TRY(CheckSinkFollows(context.catalog, query, plan));
  TRY(MakeErrorTopic(context, query));
  // A registry that refuses a schema should fail the statement, and not the query.
  if (query.sink.in_topic()) {
    TRY(OpenEncoder(context, {query.sink, Side::kValue, query.sink.schema.columns}));
    if (const auto key = plan.KeyFields(); !key.empty())
      TRY(OpenEncoder(context, {query.sink, Side::kKey, key}));
  }
  return streams.Add(query);
}

}  // namespace freshet::stream
