#include "catalog/table_options.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <limits>
#include <map>
#include <ranges>

#include "base/nearest_name.h"
#include "base/units.h"

namespace freshet {
namespace {

using Text = std::string_view;
using Parser = Status (*)(Text, TableOptions&);

constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

// `names` are in the order of the enumeration's values.
template <typename Enum>
Status Choose(Text text, std::initializer_list<Text> names, Enum& choice) {
  choice = static_cast<Enum>(TRY(ParseChoice(text, names)));
  return {};
}

// These check the value of a property that storage does not act on.
Status AnyText(Text /*text*/, TableOptions& /*options*/) { return {}; }
Status AnyBoolean(Text text, TableOptions& /*options*/) {
  return ParseBoolean(text).transform([](bool) {});
}
Status AnyDuration(Text text, TableOptions& /*options*/) {
  return ParseDuration(text).transform([](Millis) {});
}
template <int64_t kMin, int64_t kMax = kMaxInt>
Status AnyInteger(Text text, TableOptions& /*options*/) {
  return ParseInteger(text, kMin, kMax).transform([](int64_t) {});
}

// Refuses a promise that Freshet would not keep.
Status OnlyFalse(Text text, TableOptions& /*options*/) {
  if (!TRY(ParseBoolean(text))) return {};
  return Fail(Errc::kInvalidConfig, "Freshet does not support this");
}

Status Copy(Text text, std::string& into) {
  into = text;
  return {};
}

Status Integer(Text text, int64_t min, int64_t max, int32_t& into) {
  into = static_cast<int32_t>(TRY(ParseInteger(text, min, max)));
  return {};
}

template <auto kMember>
Status TieringSwitch(Text text, TableOptions& options) {
  options.tiering.*kMember = TRY(ParseBoolean(text));
  return {};
}

Status TieringFormat(Text text, TableOptions& options) {
  options.tiering.format = boost::to_lower_copy(boost::trim_copy(std::string(text)));
  if (options.tiering.format == kNoLakeTarget) options.tiering.format.clear();
  return {};
}

const std::map<Text, Parser>& Parsers() {
  static const std::map<Text, Parser> kParsers = {
      // ParseEncodings() reads these.
      {"table.log.format", AnyText},
      {"table.kv.format", AnyText},
      {"table.kv.format-version", AnyText},
      {"table.log.arrow.compression.type", AnyText},
      {"table.log.arrow.compression.zstd.level", AnyText},

      {"table.log.ttl",
       [](Text text, TableOptions& options) -> Status {
         options.log_ttl = TRY(ParseDuration(text));
         if (options.log_ttl == Millis(0)) options.log_ttl.reset();
         return {};
       }},
      {kKeepRowsProperty,
       [](Text text, TableOptions& options) -> Status {
         options.keep_rows = TRY(ParseBoolean(text));
         return {};
       }},
      {kHistoryProperty,
       [](Text text, TableOptions& options) -> Status {
         options.history = TRY(ParseDuration(text));
         return {};
       }},
      {kSkipUndecodableProperty,
       [](Text text, TableOptions& options) -> Status {
         options.skip_undecodable = TRY(ParseBoolean(text));
         return {};
       }},
      {kSequenceProperty,
       [](Text text, TableOptions& options) { return Copy(text, options.sequence_column); }},
      {"table.changelog.image",
       [](Text text, TableOptions& options) {
         return Choose(text, {"full", "wal"}, options.changelog_image);
       }},
      {"table.delete.behavior",
       [](Text text, TableOptions& options) {
         return Choose(text, {"allow", "ignore", "disable"}, options.delete_behavior);
       }},
      {"table.auto-increment.cache-size",
       [](Text text, TableOptions& options) -> Status {
         options.auto_increment_cache_size = TRY(ParseInteger(text, 1, kMaxInt));
         return {};
       }},
      {"table.merge-engine",
       [](Text text, TableOptions& options) {
         return Choose(text, {"first_row", "versioned", "aggregation"}, options.merge_engine);
       }},
      {kVersionColumnProperty,
       [](Text text, TableOptions& options) { return Copy(text, options.version_column); }},
      {"table.auto-partition.enabled",
       [](Text text, TableOptions& options) -> Status {
         options.auto_partition.enabled = TRY(ParseBoolean(text));
         return {};
       }},
      {kTimeKeyProperty,
       [](Text text, TableOptions& options) { return Copy(text, options.auto_partition.key); }},
      {"table.auto-partition.time-unit",
       [](Text text, TableOptions& options) {
         return Choose(text, {"year", "quarter", "month", "day", "hour"},
                       options.auto_partition.unit);
       }},
      {"table.auto-partition.time-format",
       [](Text text, TableOptions& options) { return Copy(text, options.auto_partition.format); }},
      {"table.auto-partition.time-zone",
       [](Text text, TableOptions& options) { return options.auto_partition.SetZone(text); }},
      {"table.auto-partition.num-precreate",
       [](Text text, TableOptions& options) {
         return Integer(text, 0, 1000, options.auto_partition.precreate);
       }},
      {"table.auto-partition.num-retention",
       [](Text text, TableOptions& options) {
         return Integer(text, -kMaxInt, kMaxInt, options.auto_partition.retention);
       }},
      {kReplicationProperty,
       [](Text text, TableOptions& options) {
         return Integer(text, 1, kMaxInt, options.replication_factor.emplace());
       }},

      {kStatisticsProperty, AnyText},
      {"table.kv.standby-replica.enabled", AnyBoolean},
      {"table.log.tiered.local-segments", AnyInteger<1>},
      {"table.log.local-ttl", AnyDuration},

      {kTieringProperty, TieringSwitch<&TieringOptions::enabled>},
      {kLakeFormatProperty, TieringFormat},
      {kLakeTargetProperty, TieringFormat},
      {kTieringIdProperty,
       [](Text text, TableOptions& options) { return Copy(text, options.tiering.id); }},
      {"table.datalake.freshness",
       [](Text text, TableOptions& options) -> Status {
         options.tiering.freshness = TRY(ParseDuration(text));
         return {};
       }},
      {"table.datalake.auto-compaction", TieringSwitch<&TieringOptions::compact>},
      {"table.datalake.auto-expire-snapshot", TieringSwitch<&TieringOptions::expire>},
      {kFreezeProperty, TieringSwitch<&TieringOptions::freeze>},
      {"table.datalake.historical-partition.enabled", OnlyFalse},

      {kMovingKeysProperty,
       [](Text text, TableOptions& options) -> Status {
         options.moving_keys = TRY(ParseBoolean(text));
         return {};
       }},
  };
  return kParsers;
}

}  // namespace

Result<TableOptions> ParseTableOptions(const Properties& properties) {
  TableOptions options{TRY(ParseEncodings(properties))};
  for (const auto& [name, text] : properties) {
    const auto parser = Parsers().find(name);
    if (parser == Parsers().end()) {
      const auto known = Parsers() | std::views::keys | std::ranges::to<std::vector>();
      return Fail(Errc::kInvalidConfig,
                  "'{}' is not a table property; did you mean '{}'? Settings of your own belong "
                  "in the custom properties",
                  name, NearestName(name, known));
    }
    if (const Status status = parser->second(text, options); !status) {
      return Fail(status.error().code, "table property '{}': {}", name, status.error().message);
    }
  }
  // What the lake holds need not stay here as long.
  if (const auto local = properties.find("table.log.local-ttl");
      local != properties.end() && options.tiering.enabled) {
    const Millis ttl = TRY(ParseDuration(local->second));
    if (ttl > Millis(0)) options.log_ttl = std::min(ttl, options.log_ttl.value_or(ttl));
  }
  // History holds on to the log, which only a table that asks for it should find.
  if (options.log_ttl && !properties.contains(kHistoryProperty))
    options.history = std::min(options.history, *options.log_ttl);
  return options;
}

}  // namespace freshet
