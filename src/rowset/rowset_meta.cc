#include "rowset/rowset_meta.h"

#include "base/json.h"

namespace freshet {
namespace {

constexpr int64_t kFormatVersion = 3;

Json ToJson(OffsetRange range) { return {range.begin, range.end}; }
OffsetRange RangeOf(const Json& json) { return {json.at(0), json.at(1)}; }

}  // namespace

std::string Encode(const RowsetMeta& meta) {
  Json json = {{"version", kFormatVersion},
               {"id", meta.id},
               {"owner", meta.bucket.owner},
               {"bucket", meta.bucket.bucket},
               {"offsets", ToJson(meta.version)},
               {"format", meta.format},
               {"columns", meta.columns},
               {"newest", MillisOf(meta.newest)},
               {"created", MillisOf(meta.created)},
               {"rows", meta.rows},
               {"deletes", meta.deletes},
               {"supersedes", meta.supersedes},
               {"bytes", meta.bytes},
               {"companions", meta.companions}};
  if (!meta.checksummed) json["checksummed"] = false;
  if (meta.damaged) json["damaged"] = true;
  if (meta.stale_since) json["stale_since"] = MillisOf(*meta.stale_since);
  for (const ColumnRange& range : meta.ranges) {
    json["ranges"].push_back(range.bounds ? Json::array({range.has_nulls, *range.bounds})
                                          : Json::array({range.has_nulls}));
  }
  for (const OffsetRange range : meta.set_aside) json["set_aside"].push_back(ToJson(range));
  return json.dump();
}

Result<RowsetMeta> DecodeRowset(std::string_view stored) try {
  const Json json = Json::parse(stored);
  TRY(CheckFormatVersion("a rowset's metadata", json.at("version"), kFormatVersion));
  RowsetMeta meta{.id = json.at("id"),
                  .bucket = {json.at("owner"), json.at("bucket")},
                  .version = RangeOf(json.at("offsets")),
                  .format = json.at("format"),
                  .columns = json.at("columns"),
                  .newest = TimeOf(json.at("newest")),
                  .created = TimeOf(json.at("created")),
                  .checksummed = json.value("checksummed", true),
                  .damaged = json.value("damaged", false),
                  .rows = json.value("rows", RowsetMeta::kUnknown),
                  .deletes = json.value("deletes", RowsetMeta::kUnknown),
                  .supersedes = json.value("supersedes", RowsetMeta::kUnknown),
                  .bytes = json.value("bytes", RowsetMeta::kUnknown),
                  .companions = json.value("companions", Json::array())};
  if (json.contains("stale_since")) meta.stale_since = TimeOf(json["stale_since"]);
  for (const Json& range : json.value("ranges", Json::array())) {
    meta.ranges.push_back({range.at(0)});
    if (range.size() > 1) meta.ranges.back().bounds = range[1].get<std::pair<int64_t, int64_t>>();
  }
  for (const Json& range : json.value("set_aside", Json::array()))
    meta.set_aside.push_back(RangeOf(range));
  return meta;
} catch (const Json::exception& error) {
  return Fail(Errc::kDamaged, "a rowset's metadata is damaged: {}", error.what());
}

}  // namespace freshet
