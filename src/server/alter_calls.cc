#include "server/calls.h"

namespace freshet::calls {
namespace {

using Kind = ClusterSettings::Change::Kind;

Result<PropertyChanges> ChangesOf(const auto& request) {
  PropertyChanges changes;
  for (const pb::SettingChange& change : request.changes()) {
    const bool set = change.kind() == std::to_underlying(Kind::kSet) && change.has_value();
    if (!set && change.kind() != std::to_underlying(Kind::kDelete)) {
      return Fail(Errc::kInvalidAlteration, "the property '{}' can only be set to a value or reset",
                  change.name());
    }
    changes.emplace_back(change.name(), set ? std::optional(change.value()) : std::nullopt);
  }
  return changes;
}

Result<Alteration::NewColumn> ColumnOf(const pb::AlterTableRequest::NewColumn& added) {
  constexpr int32_t kLast = 0;
  if (added.position() != kLast) {
    return Fail(Errc::kInvalidAlteration, "the column '{}' can only be added at the end",
                added.name());
  }
  Field column{added.name()};
  if (added.has_comment()) column.comment = added.comment();
  if (added.has_aggregate()) {
    Properties& parameters = column.aggregate.emplace(added.aggregate()).parameters;
    for (const pb::KeyValue& entry : added.aggregate_parameters())
      parameters[entry.key()] = entry.value();
  }
  return Alteration::NewColumn{std::move(column), added.type_json()};
}

}  // namespace

Status AlterDatabase(const Call& call, const pb::AlterDatabaseRequest& request,
                     pb::Empty& /*response*/) {
  TRY(call.Check(Operation::kAlter, Resource::Database(request.database())));
  return call.node().catalog().AlterDatabase(
      request.database(), TRY(ChangesOf(request)),
      request.has_comment() ? std::optional(request.comment()) : std::nullopt,
      IfMissingOf(request));
}

Status AlterTable(const Call& call, const pb::AlterTableRequest& request, pb::Empty& /*response*/) {
  const TablePath path = TRY(CheckedPath(call, Operation::kAlter, request));
  if (request.dropped_columns_size() + request.renamed_columns_size() +
          request.modified_columns_size() >
      0) {
    return Fail(Errc::kInvalidAlteration,
                "columns can be added, but not dropped, renamed or modified");
  }
  if (request.has_new_bucket_count())
    return Fail(Errc::kInvalidAlteration, "a table's bucket count cannot be changed");
  Alteration alteration{TRY(ChangesOf(request))};
  for (const auto& added : request.new_columns())
    alteration.columns.push_back(TRY(ColumnOf(added)));
  TRY(call.node().catalog().AlterTable(path, alteration, IfMissingOf(request)));
  call.node().lifecycle().RollPartitions(path);
  return {};
}

Status AlterSettings(const Call& call, const pb::AlterSettingsRequest& request,
                     pb::Empty& /*response*/) {
  TRY(call.Check(Operation::kAlter, Resource::Cluster()));
  std::vector<ClusterSettings::Change> changes;
  for (const pb::SettingChange& change : request.changes()) {
    if (change.kind() < 0 || change.kind() > std::to_underlying(Kind::kSubtract)) {
      return Fail(Errc::kInvalidClusterSetting, "{} is no kind of change", change.kind());
    }
    // Whoever can add a login can become any user.
    if (change.name().starts_with("security."))
      TRY(call.Check(Operation::kAll, Resource::Cluster()));
    changes.emplace_back(static_cast<Kind>(change.kind()), change.name(), change.value());
  }
  return call.node().cluster_settings().Alter(changes);
}

Status DescribeSettings(const Call& call, const pb::Empty& /*request*/,
                        pb::DescribeSettingsResponse& response) {
  TRY(call.Check(Operation::kDescribe, Resource::Cluster()));
  for (const auto& [name, value, changed] : call.node().cluster_settings().Describe()) {
    auto& setting = *response.add_settings();
    setting.set_name(name);
    setting.set_value(value);
    setting.set_source(changed ? "DYNAMIC_SERVER_CONFIG" : "INITIAL_SERVER_CONFIG");
  }
  return {};
}

}  // namespace freshet::calls
