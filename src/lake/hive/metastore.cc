#include "lake/hive/metastore.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <ranges>

#include "base/background.h"

namespace freshet {
namespace {

// The fields of Hive's Table, and of its StorageDescriptor.
constexpr int16_t kStorage = 7;
constexpr int16_t kParameters = 9;
constexpr int16_t kColumns = 1;
constexpr int16_t kLocation = 2;

constexpr int32_t kExclusive = 3;
constexpr int32_t kTableLevel = 2;
constexpr int32_t kAcquired = 1;
constexpr auto kAgent = "freshet";
constexpr Millis kLockPause(50);
// A commit holds its lock for three calls, so one that is this old was left by a dead worker.
constexpr Millis kStaleLockAge(10'000);
constexpr Millis kLockWait(30'000);

std::string HiveType(const DataType& type) {
  static constexpr auto kNames = std::to_array<const char*>(
      {"boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "string", "string",
       "binary", "binary", "decimal", "date", "string", "timestamp", "timestamp", "array", "map",
       "struct"});
  std::string name = kNames[std::to_underlying(type.kind)];
  if (type.kind == TypeKind::kDecimal)
    return fmt::format("{}({},{})", name, type.precision, type.scale);
  if (!type.nested()) return name;
  std::vector<std::string> members;
  members.reserve(type.children.size());
  for (const Field& member : type.children)
    members.push_back((type.kind == TypeKind::kRow ? member.name + ":" : "") +
                      HiveType(member.type));
  return fmt::format("{}<{}>", name, fmt::join(members, ","));
}

Thrift HiveColumns(const TableInfo& table) {
  std::vector<Thrift> columns;
  for (const Field& column : LakeColumns(table))
    columns.push_back(
        Thrift::Struct({{1, Thrift::Text(column.name)}, {2, Thrift::Text(HiveType(column.type))}}));
  return Thrift::Structs(std::move(columns));
}

bool Raised(const Thrift& result) { return !result.items.empty() && result.items.front().id != 0; }
Thrift OneArgument(Thrift value) { return Thrift::Struct({{1, std::move(value)}}); }
Thrift LockId(int64_t lock) { return OneArgument(OneArgument(Thrift::Long(lock))); }

}  // namespace

HiveTable::HiveTable(const LakeTable::Context& context, ThriftClient client)
    : context_(context),
      client_(std::move(client)),
      database_(Thrift::Text(boost::to_lower_copy(context.table->path.database))),
      name_(Thrift::Text(boost::to_lower_copy(context.table->path.table))) {}

Result<HiveTable> HiveTable::Connect(const LakeTable::Context& context) {
  return HiveTable(context, TRY(ThriftClient::Connect(context.config.uri)));
}

Result<Thrift> HiveTable::Call(const std::string& method, const Thrift& arguments,
                               int16_t allowed) {
  Thrift result = TRY(client_.Call(method, arguments));
  if (!Raised(result) || result.items.front().id == allowed) return result;
  return Fail(Errc::kIo, "the Hive metastore refused {} of {}: {:.300}", method,
              context_.table->path, result.items.front().Get(1).text);
}

Result<std::optional<Thrift>> HiveTable::Get() {
  constexpr int16_t kNoSuchObject = 2;
  const Thrift result = TRY(Call(
      "get_table_req", OneArgument(Thrift::Struct({{1, database_}, {2, name_}})), kNoSuchObject));
  return Raised(result) ? std::nullopt : std::optional(result.Get(0).Get(1));
}

Result<std::optional<Properties>> HiveTable::Parameters() {
  return TRY(Get()).transform(
      [](const Thrift& table) { return table.Get(kParameters).ToProperties(); });
}

Result<bool> HiveTable::Create(const HiveEntry& entry) {
  constexpr int16_t kAlreadyExists = 1;
  TRY(Call("create_database",
           OneArgument(Thrift::Struct({{1, database_}, {4, Thrift::TextMap({})}})),
           kAlreadyExists));
  Properties parameters = entry.parameters;
  parameters["EXTERNAL"] = "TRUE";
  const Thrift serde = Thrift::Struct(
      {{2, Thrift::Text(entry.serde)}, {3, Thrift::TextMap({{"path", entry.location}})}});
  const Thrift storage = Thrift::Struct({{kColumns, HiveColumns(*context_.table)},
                                         {kLocation, Thrift::Text(entry.location)},
                                         {3, Thrift::Text(entry.input_format)},
                                         {4, Thrift::Text(entry.output_format)},
                                         {7, serde}});
  const Thrift table = Thrift::Struct({{1, name_},
                                       {2, database_},
                                       {3, Thrift::Text(kAgent)},
                                       {kStorage, storage},
                                       {8, Thrift::Structs({})},
                                       {kParameters, Thrift::TextMap(parameters)},
                                       {12, Thrift::Text("EXTERNAL_TABLE")}});
  return !Raised(TRY(Call("create_table", OneArgument(table), kAlreadyExists)));
}

Status HiveTable::Alter(Thrift table, const Properties& parameters, const Properties& conditions) {
  Properties all = parameters;
  all.insert_range(table.Get(kParameters).ToProperties());
  table.Set(kParameters, Thrift::TextMap(all));
  Thrift storage = table.Get(kStorage);
  storage.Set(kColumns, HiveColumns(*context_.table));
  table.Set(kStorage, std::move(storage));
  Properties environment = conditions;
  environment["DO_NOT_UPDATE_STATS"] = "true";
  // New columns come before the lake's own, which Hive would take for a change of types.
  TRY(Call("setMetaConf",
           Thrift::Struct({{1, Thrift::Text("metastore.disallow.incompatible.col.type.changes")},
                           {2, Thrift::Text("false")}}),
           1));
  TRY(Call("alter_table_with_environment_context",
           Thrift::Struct({{1, database_},
                           {2, name_},
                           {3, table},
                           {4, OneArgument(Thrift::TextMap(environment))}})));
  return {};
}

Status HiveTable::BreakLocks(int64_t own) {
  constexpr int16_t kAgentInfo = 13;
  const Thrift shown =
      TRY(Call("show_locks", OneArgument(Thrift::Struct({{1, database_}, {2, name_}}))));
  for (const Thrift& lock : shown.Get(0).Get(1).items) {
    if (lock.Get(1).number < own && lock.Get(kAgentInfo).text == kAgent)
      TRY(Call("unlock", LockId(lock.Get(1).number), 1));
  }
  return {};
}

Result<int64_t> HiveTable::Lock() {
  const Thrift component = Thrift::Struct({{1, Thrift::Int(kExclusive)},
                                           {2, Thrift::Int(kTableLevel)},
                                           {3, database_},
                                           {4, name_},
                                           {7, Thrift::Bool(true)}});
  const Thrift agent = Thrift::Text(kAgent);
  Thrift state =
      TRY(Call("lock",
               OneArgument(Thrift::Struct(
                   {{1, Thrift::Structs({component})}, {3, agent}, {4, agent}, {5, agent}}))))
          .Get(0);
  const int64_t lock = state.Get(1).number;
  for (Millis waited(0); state.Get(2).number != kAcquired; waited += kLockPause) {
    if (waited >= kLockWait || context_.stop.stop_requested()) {
      TRY(Call("unlock", LockId(lock)));
      return Fail(Errc::kBusy, "another writer holds the Hive metastore's lock on {}",
                  context_.table->path);
    }
    if (waited == kStaleLockAge) TRY(BreakLocks(lock));
    Sleep(kLockPause, context_.stop);
    state = TRY(Call("check_lock", LockId(lock))).Get(0);
  }
  return lock;
}

Result<bool> HiveTable::Swap(const Properties& parameters, const std::string& guard,
                             const std::string& expected, bool& has_locks) {
  const Result<int64_t> lock = has_locks ? Lock() : Fail(Errc::kUnsupported, "there are no locks");
  if (!lock && has_locks) {
    // Hive 4 checks the condition itself, and may have been set up without locks.
    client_ = TRY(ThriftClient::Connect(context_.config.uri));
    if (lock.error().code == Errc::kBusy || TRY(Call("getVersion", {})).Get(0).text < "4")
      return std::unexpected(lock.error());
    has_locks = false;
  }
  const auto swap = [&]() -> Result<bool> {
    const std::optional<Thrift> table = TRY(Get());
    if (!table || table->Get(kParameters).ToProperties()[guard] != expected) return false;
    if (lock) TRY(Call("check_lock", LockId(*lock)));
    TRY(Alter(*table, parameters,
              {{"expected_parameter_key", guard}, {"expected_parameter_value", expected}}));
    return true;
  };
  Result<bool> swapped = swap();
  if (!swapped) client_ = TRY(ThriftClient::Connect(context_.config.uri));
  if (lock) std::ignore = Call("unlock", LockId(*lock));
  return swapped;
}

Status HiveTable::Register(const LakeTable::Context& context, const HiveEntry& entry) {
  if (context.config.metastore != LakeConfig::Metastore::kHive) return {};
  HiveTable hive = TRY(Connect(context));
  const std::optional<Thrift> table = TRY(hive.Get());
  if (!table) return hive.Create(entry).transform([](bool) {});
  const std::string& location = table->Get(kStorage).Get(kLocation).text;
  if (UriParts(location).path == UriParts(entry.location).path)
    return hive.Alter(*table, entry.parameters, {});
  return Fail(
      Errc::kLakeTableExists,
      "the Hive metastore already has a table {}, at {}; drop that one, or choose another name",
      context.table->path, location);
}

}  // namespace freshet
