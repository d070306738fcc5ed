#include "cdc/file/spec.h"

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "base/nearest_name.h"
#include "base/units.h"
#include "sql/text/text_values.h"

namespace freshet::cdc {
namespace {

constexpr auto kChanges = std::to_array<std::string_view>(
    {"add.column", "alter.column.type", "drop.column", "rename.column", "drop.table",
     "truncate.table", "create.table"});

using Pairs = std::vector<std::pair<std::string, std::string>>;

Result<Pairs> PairsOf(const Options& options, const std::string& key, std::string_view between,
                      char within) {
  Pairs pairs;
  for (const std::string& item : SplitList(options.Text(key), between)) {
    const size_t cut = item.find(within);
    if (cut == std::string::npos)
      return options.Refuse(key,
                            fmt::format("expected name{0}value{1}name{0}value", within, between));
    pairs.emplace_back(boost::trim_copy(item.substr(0, cut)),
                       boost::trim_copy(item.substr(cut + 1)));
  }
  return pairs;
}

Status CheckEnd(Options& end, std::string_view role, std::span<const std::string_view> types,
                std::vector<std::string>& notices) {
  if (end.line == 0) return Fail(Errc::kInvalidConfig, "the file has no '{}'", role);
  const auto given = std::ranges::find_if(
      end.entries, [](const auto& entry) { return boost::iequals(entry.first, "type"); });
  if (given == end.entries.end())
    return Fail(Errc::kInvalidConfig, "line {}: the {} needs a 'type': {}", end.line, role,
                fmt::join(types, ", "));
  std::string& text = given->second.text;
  const std::string type = text = boost::to_lower_copy(boost::trim_copy(text));
  if (std::ranges::contains(types, type)) return end.Check(type, notices);
  const bool lake = type == "paimon" || type == "iceberg" || type == "hudi";
  return end.Refuse(given->first, fmt::format("{:.60?} is not valid; the valid values are {}{}",
                                              type, fmt::join(types, ", "),
                                              lake ? ". A lake is reached by the sink fluss, with "
                                                     "properties.table.datalake.enabled: true"
                                                   : ""));
}

Status ReadSource(Spec& spec) {
  const Options& source = spec.source;
  const bool postgres = source.Text("type") == "postgres";
  spec.tables = TRY(source.At("tables", ParseSelector(source.Text("tables"))));
  if (const std::string text = source.Text("tables.exclude"); !text.empty())
    spec.excluded = TRY(source.At("tables.exclude", ParseSelector(text)));
  if (postgres) spec.database = TRY(source.At("tables", DatabaseOf(source.Text("tables"))));

  const auto known =
      postgres ? SplitList("op_ts, table_name, database_name, schema_name") : SplitList("op_ts");
  spec.metadata = SplitList(boost::to_lower_copy(source.Text("metadata.list")));
  for (const std::string& name : spec.metadata) {
    if (!std::ranges::contains(known, name))
      return source.Refuse("metadata.list",
                           fmt::format("the valid values are {}", fmt::join(known, ", ")));
  }
  if (const std::string slot = source.Text("slot.name");
      postgres && !spec.bounded() &&
      (slot.empty() || slot.size() > 63 ||
       slot.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos))
    return source.Refuse("slot.name", "it needs 1 to 63 lower-case letters, digits and '_'");
  for (const std::string& text : SplitList(source.Text("server-id"), "-")) {
    const auto id =
        static_cast<uint32_t>(TRY(source.At("server-id", ParseInteger(text, 1, UINT32_MAX))));
    spec.server_id = spec.server_id.value_or(id);
  }
  if (spec.startup == "timestamp" && !source.Has("scan.startup.timestamp-millis"))
    return source.Refuse("scan.startup.mode", "it needs scan.startup.timestamp-millis");
  if (spec.startup == "specific_offset" && !source.Has("scan.startup.specific-offset.gtid-set") &&
      !source.Has("scan.startup.specific-offset.file"))
    return source.Refuse("scan.startup.mode",
                         "it needs scan.startup.specific-offset.gtid-set, or .file and .pos");
  return {};
}

Result<std::set<SchemaChange>> ChangesOf(const Options& sink, const std::string& key) {
  std::set<SchemaChange> changes;
  for (const std::string& word : SplitList(boost::to_lower_copy(sink.Text(key)))) {
    const auto named = [&](std::string_view name) {
      return fmt::format(".{}.", name).contains(fmt::format(".{}.", word));
    };
    if (std::ranges::none_of(kChanges, named))
      return sink.Refuse(key, fmt::format("{:.60?} is not valid; did you mean '{}'?", word,
                                          NearestName(word, kChanges)));
    for (size_t i = 0; i + 1 < kChanges.size(); ++i) {
      if (named(kChanges[i])) changes.insert(static_cast<SchemaChange>(i));
    }
  }
  return changes;
}

Status ReadSink(Spec& spec) {
  using enum SchemaChange;
  const Options& sink = spec.sink;
  spec.forwarded = {kAdd, kAlterType, kDrop, kRename};
  if (spec.behavior != Behavior::kLenient || sink.Has("exclude.schema.changes"))
    spec.forwarded.insert({kDropTable, kTruncate});
  if (sink.Has("include.schema.changes"))
    spec.forwarded = TRY(ChangesOf(sink, "include.schema.changes"));
  for (const SchemaChange change : TRY(ChangesOf(sink, "exclude.schema.changes")))
    spec.forwarded.erase(change);
  if (spec.behavior == Behavior::kIgnore || !spec.source.Flag("schema-change.enabled", true))
    spec.forwarded.clear();

  for (const std::string key : {"bucket.key", "bucket.num"}) {
    for (const auto& [table, value] : TRY(PairsOf(sink, key, ";", ':'))) {
      if (key == "bucket.num") TRY(sink.At(key, ParseInteger(value, 1, INT32_MAX)));
      spec.table_options[table][key] = value;
    }
  }
  const std::string mapping = "sink.tableid-to-topic.mapping";
  for (const auto& [pattern, topic] : TRY(PairsOf(sink, mapping, ";", ':')))
    spec.topics.emplace_back(TRY(sink.At(mapping, ParseSelector(pattern))), topic);
  const std::string header = "sink.custom-header";
  spec.headers.insert_range(
      TRY(PairsOf(sink, header, sink.Text(header).contains(';') ? ";" : ",", ':')));
  return {};
}

// An option that has two spellings.
Result<std::string> EitherOf(const Options& pipeline, const std::string& key) {
  const std::string longer = pipeline.Text("sink." + key);
  if (pipeline.Text(key, longer) == longer || longer.empty()) return pipeline.Text(key, longer);
  return pipeline.Refuse(key, fmt::format("sink.{} says otherwise; keep one of them", key));
}

Status ReadPipeline(const Options& pipeline, Spec& spec) {
  spec.name = boost::trim_copy(pipeline.Text("name"));
  spec.parallelism = pipeline.Number("parallelism", 1);
  spec.first_route_only = pipeline.Text("route-mode") == "first_match";
  TextRules rules;
  TRY(pipeline.At("local-time-zone", rules.SetZone(pipeline.Text("local-time-zone", "UTC"))));
  spec.zone = rules.zone_name;
  spec.behavior = static_cast<Behavior>(
      *ParseChoice(pipeline.Text("schema.change.behavior", "lenient"),
                   {"exception", "evolve", "try_evolve", "lenient", "ignore"}));
  const bool batch = pipeline.Text("execution.runtime-mode") == "batch";
  spec.startup = spec.source.Text("scan.startup.mode", "initial");
  if (batch && spec.startup != "initial" && !spec.bounded())
    return spec.source.Refuse("scan.startup.mode", "a BATCH pipeline takes only a snapshot");
  if (batch) spec.startup = "snapshot";

  spec.strategy = boost::to_upper_copy(TRY(EitherOf(pipeline, "partitioning.strategy")));
  if (spec.strategy.empty()) spec.strategy = "SINK_DEFINED";
  spec.strategy_columns = SplitList(TRY(EitherOf(pipeline, "partitioning.columns")));
  if ((spec.strategy == "COLUMNS") == spec.strategy_columns.empty())
    return pipeline.Refuse("partitioning.columns",
                           "it goes with the partitioning strategy COLUMNS, which needs it");
  return {};
}

}  // namespace

std::string_view format_as(SchemaChange change) { return kChanges[std::to_underlying(change)]; }

Result<Spec> Spec::Parse(const std::string& yaml, const Variables& variables) {
  using Types = std::vector<std::string_view>;
  Sections file = TRY(Sections::Parse(yaml, variables));
  Spec spec{std::move(file.source), std::move(file.sink)};
  TRY(CheckEnd(spec.source, "source", Types{"postgres", "mysql"}, spec.notices));
  TRY(CheckEnd(spec.sink, "sink", Types{"fluss", "kafka", "values"}, spec.notices));
  TRY(file.pipeline.Check("pipeline", spec.notices));
  TRY(ReadPipeline(file.pipeline, spec));
  TRY(ReadSource(spec));
  TRY(ReadSink(spec));
  for (Options& rule : file.routes) {
    TRY(rule.Check("route", spec.notices));
    spec.routes.push_back(
        TRY(rule.At("source-table", ParseRoute(rule.Text("source-table"), rule.Text("sink-table"),
                                               rule.Text("replace-symbol")))));
  }
  for (Options& rule : file.transforms) {
    TRY(rule.Check("transform", spec.notices));
    const std::string between = rule.Text("table-options.delimiter");
    const Pairs options = TRY(PairsOf(rule, "table-options", between.empty() ? "," : between, '='));
    Selector tables = TRY(rule.At("source-table", ParseSelector(rule.Text("source-table"))));
    spec.transforms.emplace_back(std::move(tables), rule, Properties(std::from_range, options));
  }
  return spec;
}

const Spec::Transform* Spec::TransformOf(const TableName& name) const {
  const auto found =
      std::ranges::find_if(transforms, [&](const Transform& rule) { return rule.tables(name); });
  return found == transforms.end() ? nullptr : &*found;
}

std::vector<TableName> Spec::SinksOf(const TableName& name) const {
  std::vector<TableName> sinks;
  for (const Route& route : routes) {
    const std::optional<TableName> to = route(name, database);
    if (to && !std::ranges::contains(sinks, *to)) sinks.push_back(*to);
    if (to && first_route_only) break;
  }
  if (sinks.empty()) sinks.push_back(name);
  return sinks;
}

}  // namespace freshet::cdc
