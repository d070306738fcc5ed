// SHOW SKEW, from the newest records of each partition.

#include <ranges>
#include <unordered_map>

#include "catalog/lake_choice.h"
#include "format/key_codec.h"
#include "stream/flow.h"
#include "stream/kafka/stores.h"
#include "stream/options.h"
#include "stream/record_text.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

constexpr int32_t kSampleRecords = 100'000;
constexpr int32_t kMaxSampleRecords = 1'000'000;
// Keys that first come after this many bytes of others are not counted.
constexpr size_t kMaxKeyBytes = 16 << 20;
constexpr size_t kHottest = 10;
constexpr double kBarWidth = 40;

// Counts records by their partition and their key. Each partition of the source is sampled alike.
class Tally final : public Writer {
 public:
  struct Key {
    int64_t count = 0;
    std::optional<StorageId> partition;  // If it has just one.
  };

  Status Add(const Outgoing& record) override {
    std::optional<std::string> key;
    if (record.keep_key && record.origin.key) key = *record.origin.key;
    if (!std::ranges::all_of(record.key, &Value::null)) key = TRY(JsonOf(key_fields, record.key));
    const std::optional<StorageId> partition =
        predict ? TRY(predict(record.key)) : record.origin.partition;
    ++(partition ? partitions[*partition] : scattered);
    ++total;
    if (!key) {
      ++keyless;
    } else if (const auto known = keys.find(*key); known != keys.end()) {
      ++known->second.count;
      if (known->second.partition != partition) known->second.partition.reset();
    } else if (key_bytes_ < kMaxKeyBytes) {
      key_bytes_ += key->size() + sizeof(Key);
      keys.emplace(*std::move(key), Key{1, partition});
    }
    return {};
  }

  std::vector<Field> key_fields;
  // Gives none for a key that is scattered.
  std::function<Result<std::optional<StorageId>>(std::span<const Value>)> predict;
  std::map<StorageId, int64_t> partitions;
  std::unordered_map<std::string, Key> keys;
  int64_t total = 0;
  int64_t scattered = 0;
  int64_t keyless = 0;

 private:
  size_t key_bytes_ = 0;
};

// Chooses partitions as CREATE STREAM ... AS would for a sink beside its source.
Status Predict(const Context& context, const Relation& source, const Properties& options,
               int32_t count, Tally& tally) {
  for (int32_t i = 0; i < count; ++i) tally.partitions[{0, i}] = 0;
  if (tally.key_fields.empty()) {
    tally.predict = [](auto) { return std::nullopt; };
  } else if (source.in_topic()) {
    Relation sink{.key_format = source.value_format};
    if (options.contains("key.format"))
      sink.key_format =
          static_cast<Format>(TRY(ChoiceOf(options, "key.format", {"json", "avro", "primitive"})));
    const Content content{sink, Side::kKey, tally.key_fields};
    // The schema has no id yet.
    const std::shared_ptr encoder =
        sink.key_format == Format::kAvro
            ? NewAvroEncoder(content, 0,
                             TRY(AvroSchema::Parse(TRY(AvroSchemaFor(content.fields, "key")))))
            : TRY(OpenEncoder(context, content));
    tally.predict = [encoder,
                     count](std::span<const Value> key) -> Result<std::optional<StorageId>> {
      if (std::ranges::all_of(key, &Value::null)) return std::nullopt;
      std::string bytes;
      TRY(encoder->Encode(key, bytes));
      return StorageId{0, PartitionOfKey(bytes, count)};
    };
  } else {
    const auto table = std::make_shared<TableDescriptor>(Schema{tally.key_fields});
    table->bucket_key.assign_range(tally.key_fields | std::views::transform(&Field::name));
    // It has the hash that a new table gets.
    TRY(ChooseLakeFormat(context.sql.backend().storage.settings, *table));
    const KeyCodec codec =
        TRY(KeyCodec::ForBucketKey(*table, TRY(ParseEncodings(table->properties))));
    tally.predict = [table, codec,
                     count](std::span<const Value> key) -> Result<std::optional<StorageId>> {
      if (std::ranges::any_of(key, &Value::null)) return std::nullopt;
      std::string bytes;
      TRY(codec.Encode(key, bytes));
      return StorageId{0, codec.BucketOf(bytes, count)};
    };
  }
  return {};
}

// Returns how many records each that was read stands for.
Result<double> Sample(const Context& context, const Relation& source, Plan plan,
                      const Extents& extents, int64_t wanted, Tally& tally) {
  int64_t all = 0;
  for (const OffsetRange range : extents | std::views::values) all += range.end - range.begin;
  const double share = all <= wanted ? 1 : static_cast<double>(wanted) / static_cast<double>(all);
  const bool raw = plan.keeps_key;
  const auto flow = TRY(Flow::Open(context.sql, source, std::move(plan), RowFormat::kCompacted,
                                   tally, [](const auto&...) { return true; }));
  ReadRequest request = flow->Request({});
  std::tie(request.until, request.raw, request.skip_lost) = std::tuple(extents.ends(), raw, true);
  for (const auto& [id, range] : extents)
    request.from[id] =
        std::max(range.begin,
                 range.end + -std::llround(static_cast<double>(range.end - range.begin) * share));
  for (const auto reader = TRY(OpenSource(context, source, std::move(request))); !reader->done();) {
    TRY(CheckNotStopped(context.stop));
    TRY(reader->Read(Millis(200), [&](Chunk& chunk) { return flow->Take(chunk); }));
  }
  return 1 / share;
}

std::string BarOf(double share) {
  constexpr std::array kEighths{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(std::ceil(share * kBarWidth * 8));
  return fmt::format("{:█<{}}{}", "", eighths / 8, kEighths[eighths % 8]);
}

Listing Tabulate(const Context& context, const Relation& source, const Tally& tally, double scale) {
  Listing listing{
      {"kind", Listing::Number("partition"), "key", Listing::Number("records"), "share", "bar"}};
  const auto add = [&](const char* kind, std::optional<StorageId> partition, Listing::Cell key,
                       double count) {
    const double share = tally.total == 0 ? 0 : count / static_cast<double>(tally.total);
    listing.rows.push_back({kind, partition ? Listing::Cell(partition->bucket) : Listing::Cell(),
                            std::move(key), int64_t{std::llround(count * scale)},
                            fmt::format("{:.1f}%", share * 100), BarOf(share)});
  };
  for (const auto& [id, count] : tally.partitions) {
    const auto found = context.catalog.FindOwner(id.owner);
    const auto owner = found && found->partition ? context.catalog.GetPartition(*found->partition)
                                                 : Result<PartitionInfo>();
    add("partition", id,
        owner && !owner->name.empty() ? Listing::Cell(owner->name) : Listing::Cell(),
        static_cast<double>(count) +
            static_cast<double>(tally.scattered) / static_cast<double>(tally.partitions.size()));
  }
  std::vector<std::pair<std::string, Tally::Key>> hottest(std::min(kHottest, tally.keys.size()));
  const auto rank = [](const auto& entry) {
    return std::pair(-entry.second.count, std::string_view(entry.first));
  };
  std::ranges::partial_sort_copy(tally.keys, hottest, {}, rank, rank);
  RecordText texts(context, source);
  const bool as_stored = source.in_topic() && !tally.predict;
  for (const auto& [key, seen] : hottest)
    add("key", seen.partition, as_stored ? texts.Of(Side::kKey, key) : key,
        static_cast<double>(seen.count));
  if (tally.keyless > 0) add("no key", {}, {}, static_cast<double>(tally.keyless));
  return listing;
}

Status ShowSkew(Streams& streams, Statement& statement) {
  Parser& parser = statement.parser;
  TRY(parser.Expect("FROM"));
  const Relation source = TRY(FindRelation(
      streams, statement, TRY(parser.Path(statement.session.database)), Operation::kRead));
  Select select{.alias = source.path.table, .options = TRY(ParseWith(parser))};
  if (parser.Accept("PARTITION BY"))
    select.partition_by = FoldNames(TRY(ParseExpressions(parser, {"WITH"})));
  select.options.merge(TRY(ParseWith(parser)));
  TRY(parser.End());
  const bool predicting = !select.partition_by.empty();
  TRY(CheckKnown(select.options, std::span<const std::string_view>(
                                     {"sample.records", "topic.partitions", "key.format"})
                                     .first(predicting ? 3 : 1)));
  const int32_t wanted = TRY(CountOf(select.options, "sample.records")).value_or(kSampleRecords);
  const Context context = streams.ContextOf(statement);
  const int32_t count = TRY(CountOf(select.options, "topic.partitions"))
                            .value_or(TRY(ShapeOf(context, source)).partitions);
  if (wanted > kMaxSampleRecords || count > kSampleRecords)
    return Fail(Errc::kInvalidConfig,
                "a sample can have {} records, and be spread over {} partitions", kMaxSampleRecords,
                kSampleRecords);

  const BoundSelect bound = TRY(BoundSelect::Bind(statement.sql, source, select));
  Plan plan{.inputs = bound.inputs,
            .keeps_key = !predicting && source.in_topic(),
            .key_follows = !predicting};
  if (!plan.keeps_key) plan.key = KeyOf(bound, source);
  Tally tally;
  tally.key_fields = plan.KeyFields();
  const Extents extents = TRY(ExtentsOf(context, source));
  if (predicting) {
    TRY(Predict(context, source, select.options, count, tally));
  } else {
    std::set<int64_t> owners(std::from_range,
                             extents | std::views::keys | std::views::transform(&StorageId::owner));
    if (owners.empty()) owners.insert(0);
    for (const auto [owner, number] :
         std::views::cartesian_product(owners, std::views::iota(0, count)))
      tally.partitions[{owner, number}] = 0;
  }
  const double scale = TRY(Sample(context, source, std::move(plan), extents, wanted, tally));
  return statement.Reply(Tabulate(context, source, tally, scale));
}

}  // namespace

void RegisterSkew(Sql& sql, Streams& streams) {
  sql.Register({"SHOW SKEW", std::bind_front(ShowSkew, std::ref(streams))});
}

}  // namespace freshet::stream
