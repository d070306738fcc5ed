#include "stream/statements/new_relation.h"

#include <fmt/ranges.h>

#include <ranges>

#include "catalog/validation.h"
#include "sql/table_syntax.h"
#include "stream/codec/codec.h"
#include "stream/codec/registry.h"
#include "stream/faults.h"
#include "stream/options.h"
#include "stream/plan.h"
#include "stream/select_syntax.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

// It tells a table that a crash has left behind from one that a user has made.
constexpr auto kMadeFor = "stream.made-for";
constexpr auto kKeptOptions =
    std::to_array<std::string_view>({"timestamp", "timestamp.format", kHandlingOption,
                                     kErrorTopicOption, kErrorStoreOption, kLossOption});
constexpr auto kPlacingOptions = std::to_array<std::string_view>(
    {"store", "topic", "value.format", "key.format", "key.type", "topic.partitions",
     "topic.replicas", "kafka.topic.", "table."});

Result<Format> FormatOf(const Properties& options, const std::string& name, Format otherwise) {
  if (!options.contains(name)) return otherwise;
  return static_cast<Format>(TRY(ChoiceOf(options, name, {"json", "avro", "primitive"})));
}

// Without what belongs to the table that the fields came from.
void Detach(std::vector<Field>& fields) {
  for (Field& field : fields) {
    field.id = -1;
    field.aggregate.reset();
    Detach(field.type.children);
  }
}

}  // namespace

Status NewRelation::Place(const Relation* source) {
  source_ = source;
  std::vector<std::string_view> known(std::from_range, kPlacingOptions);
  known.append_range(kKeptOptions);
  TRY(CheckKnown(options_, known));
  relation.options = TakeKnown(options_, kKeptOptions);
  relation.database_created =
      TRY(statement_.backend.catalog.GetDatabase(relation.path.database)).created;
  TRY(CheckName("name", relation.path.table, Errc::kInvalidTable));
  options_.try_emplace("store",
                       source && source->in_topic() ? source->store : statement_.session.store);
  relation.store = TRY(SpellStore(streams_, options_["store"]));
  relation.topic = options_.try_emplace("topic", relation.path.table).first->second;

  if (const std::string text = FoldNames(TextOf(options_, "key.type")); !text.empty()) {
    Parser parser(text);
    Result<DataType> type = ParseType(parser).and_then(
        [&](const DataType& read) { return parser.End().transform([&] { return read; }); });
    if (!type) return Fail(Errc::kInvalidConfig, "'key.type': {}", type.error().message);
    relation.key_type = *std::move(type);
  }
  relation.value_format =
      TRY(FormatOf(options_, "value.format", source ? source->value_format : Format::kJson));
  const bool single = relation.key_type && relation.key_type->kind != TypeKind::kRow;
  relation.key_format =
      TRY(FormatOf(options_, "key.format", single ? Format::kPrimitive : relation.value_format));
  if (source != nullptr && source->options.contains("timestamp.format"))
    relation.options.try_emplace("timestamp.format", source->options.at("timestamp.format"));
  TRY(ChoiceOf(relation.options, "timestamp.format", {"sql", "iso8601"}));
  TRY(HandlingOf(relation.options));
  TRY(SkipsLostRecords(relation.options));

  if ((relation.in_topic() || relation.topic != relation.path.table) &&
      statement_.backend.catalog.GetTable(relation.path))
    return Fail(Errc::kTableExists, "{} is the name of a table", relation.path);
  if (!relation.in_topic()) {
    relation.key_type.reset();
    relation.value_format = relation.key_format = Format::kJson;
    return {};
  }
  TRY(CheckTopicName(relation.topic));
  if (const auto other = options_.lower_bound("table.");
      other != options_.end() && other->first.starts_with("table."))
    return Fail(Errc::kInvalidConfig, "'{}' is for a stream that is a table, and has no store",
                other->first);
  if (source == nullptr && !Given("value.format"))
    return Fail(Errc::kInvalidConfig,
                "a stream in a store needs 'value.format': json, avro or primitive");
  // It gives its users what the store's login may do with the topic.
  TRY(statement_.Check(Operation::kRead, Resource::Cluster()));
  return statement_.Check(Operation::kWrite, Resource::Cluster());
}

Status NewRelation::AdoptTable(const TableInfo& table) {
  const Schema& own = table.descriptor.schema;
  if (source_)
    return Fail(Errc::kTableExists, "table {} exists already; INSERT INTO adds to it", table.path);
  const auto shown = [](const Field& column) {
    DataType type = column.type;
    type.nullable = true;
    return FoldNames(column.name + " " + ToString(type));
  };
  if (!relation.schema.columns.empty() &&
      (!std::ranges::equal(relation.schema.columns, own.columns, {}, shown, shown) ||
       !std::ranges::equal(relation.schema.primary_key, own.primary_key, {}, FoldNames, FoldNames)))
    return Fail(Errc::kTableExists,
                "table {} exists, with other columns or another primary key; leave them out to "
                "take its own",
                table.path);
  if (TRY(CountOf(options_, "topic.partitions")).value_or(*table.descriptor.bucket_count) !=
      table.descriptor.bucket_count)
    return Fail(Errc::kInvalidConfig, "'topic.partitions': table {} has {} buckets", table.path,
                *table.descriptor.bucket_count);
  relation.topic = table.path.table;
  relation.table = table.id;
  relation.schema = own;
  relation.bucket_key = table.descriptor.bucket_key;
  return statement_.Check(Operation::kDescribe, Resource::Table(table.path));
}

Status NewRelation::Complete() {
  const Context context = streams_.ContextOf(statement_);
  const Backend& backend = statement_.backend;
  Schema& schema = relation.schema;
  if (const auto table = FindTable(backend, statement_.session.who, Operation::kDescribe,
                                   {relation.path.database, relation.topic});
      table && !relation.in_topic()) {
    const bool left_behind =
        TextOf((*table)->descriptor.custom_properties, kMadeFor) == relation.path.table &&
        TRY(ExtentsOfTable(context, Relation::Of(**table))).empty();
    // Another node may be making the same relation just now.
    const auto is_unused = [&] { return streams_.directory().CheckNameIsFree(relation.path); };
    TRY(left_behind ? backend.catalog.DropTable((*table)->id, is_unused) : AdoptTable(**table));
    if (left_behind) backend.lifecycle.NoteDrop();
  }
  if (schema.columns.empty() && relation.in_topic() && relation.value_format == Format::kAvro) {
    const auto version =
        TRY(TRY(Registry::Open(context, relation.store))->Latest(relation.topic + "-value"));
    if (!version)
      return Fail(Errc::kTableMissing,
                  "the schema registry has no subject {}-value; list the columns", relation.topic);
    schema.columns = TRY(version->schema->Columns());
  }
  if (schema.columns.empty())
    return Fail(Errc::kMalformed, "{} needs its columns in brackets, or AS and a query",
                relation.path);

  Detach(schema.columns);
  for (const auto& [i, column] : std::views::enumerate(schema.columns)) {
    if (FindField(std::span(schema.columns).first(i), column.name))
      return Fail(Errc::kInvalidTable, "there are two columns named '{}'; give one another name",
                  column.name);
  }
  for (std::string& name : schema.primary_key) {
    const std::optional<size_t> column = FindField(schema.columns, name);
    if (!column)
      return Fail(Errc::kInvalidTable, "the primary key has {:.200?}, which is not a column", name);
    name = schema.columns[*column].name;
  }
  // The reader knows the limits of a schema.
  schema = TRY(ParseSchema(ToJson(schema)));
  if (const auto time = TRY(TimeColumnOf(schema, relation.options)))
    relation.options["timestamp"] = schema.columns[*time].name;
  if (!relation.in_topic()) return {};
  if (relation.key_type) Detach(relation.key_type->children);
  if (relation.key_type || relation.keyed())
    TRY(CheckContent(context, {relation, Side::kKey, relation.KeyFields()}));
  return CheckContent(context, {relation, Side::kValue, schema.columns});
}

Status NewRelation::MakeEntity() {
  if (!relation.in_topic()) return relation.table == TableId{} ? MakeTable() : Status();
  const auto client = TRY(OpenClient(streams_.ContextOf(statement_), relation.store));
  const Result<TopicShape> found = FindTopic(*client, relation.topic);
  if (!found && found.error().code == Errc::kTableMissing) {
    TopicShape shape =
        source_ ? TRY(ShapeOf(streams_.ContextOf(statement_), *source_)) : TopicShape();
    if (source_ && source_->store != relation.store) shape.replicas = -1;
    if (relation.keyed()) options_.try_emplace("kafka.topic.cleanup.policy", "compact");
    return MakeTopic(*client, relation.topic, options_, shape);
  }
  const TopicShape shape = TRY(auto(found));
  for (const auto& [name, count] :
       {std::pair("partitions", shape.partitions), {"replicas", shape.replicas}}) {
    if (TRY(CountOf(options_, fmt::format("topic.{}", name))).value_or(count) != count)
      return Fail(Errc::kInvalidConfig, "'topic.{0}': topic {1} exists, and has {2} {0}", name,
                  relation.topic, count);
  }
  return {};
}

Status NewRelation::MakeTable() {
  Catalog& catalog = statement_.backend.catalog;
  const TablePath path{relation.path.database, relation.topic};
  if (streams_.directory().FindRelation(path))
    return Fail(Errc::kTableExists, "{} is the name of a stream", path);
  TableDescriptor table{.schema = relation.schema, .bucket_key = relation.bucket_key};
  table.bucket_count = TRY(CountOf(options_, "topic.partitions"));
  if (!table.bucket_count && source_)
    table.bucket_count = TRY(ShapeOf(streams_.ContextOf(statement_), *source_)).partitions;
  Properties properties = TakeKnown(options_, std::to_array<std::string_view>({"table."}));
  if (const std::string retention = TextOf(options_, "kafka.topic.retention.ms");
      !retention.empty() && !retention.starts_with('-')) {
    properties.try_emplace("table.log.ttl", retention + "ms");
    if (!relation.keyed()) properties.try_emplace(kKeepRowsProperty, "false");
  }
  properties[kMadeFor] = relation.path.table;
  TRY(ApplyOptions(std::move(properties), table));
  TRY(catalog.CreateTable(path, TRY(ParseTableDescriptor(ToJson(table))), IfExists::kFail));
  const auto made = TRY(catalog.GetTable(path));
  relation.table = made->id;
  relation.schema = made->descriptor.schema;
  relation.bucket_key = made->descriptor.bucket_key;
  relation.made_table = true;
  return {};
}

void NewRelation::Undo() {
  // If another node has replaced the table at once, this is the id of that node's.
  const auto is_unused = [&]() -> Status {
    const std::optional<Relation> other = streams_.directory().FindRelation(relation.path);
    return other && other->table == relation.table ? Fail(Errc::kInUse, "it is in use") : Status();
  };
  if (relation.made_table && statement_.backend.catalog.DropTable(relation.table, is_unused))
    statement_.backend.lifecycle.NoteDrop();
}

Result<TopicShape> ShapeOf(const Context& context, const Relation& relation) {
  if (relation.in_topic())
    return FindTopic(*TRY(OpenClient(context, relation.store)), relation.topic);
  return TopicShape{*TRY(TableOf(context.catalog, relation))->descriptor.bucket_count, 1};
}

}  // namespace freshet::stream
