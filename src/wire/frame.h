#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

// Fluss's frames: a big-endian length, a short header, then a protobuf message.
namespace freshet {

enum class ApiKey : int16_t {
  kApiVersions = 1000,
  kCreateDatabase = 1001,
  kDropDatabase = 1002,
  kListDatabases = 1003,
  kDatabaseExists = 1004,
  kCreateTable = 1005,
  kDropTable = 1006,
  kGetTableInfo = 1007,
  kListTables = 1008,
  kListPartitions = 1009,
  kTableExists = 1010,
  kGetTableSchema = 1011,
  kGetMetadata = 1012,
  kProduceLog = 1014,
  kFetchLog = 1015,
  kPutKv = 1016,
  kLookup = 1017,
  kListOffsets = 1021,
  kLatestSnapshots = 1023,
  kSnapshotFiles = 1024,
  kGetSecurityToken = 1025,
  kInitWriter = 1026,
  kGetLakeSnapshot = 1032,
  kLimitScan = 1033,
  kPrefixLookup = 1034,
  kGetDatabaseInfo = 1035,
  kCreatePartition = 1036,
  kDropPartition = 1037,
  kAuthenticate = 1038,
  kCreateAcls = 1039,
  kListAcls = 1040,
  kDropAcls = 1041,
  kTieringHeartbeat = 1042,
  kAlterTable = 1044,
  kDescribeSettings = 1045,
  kAlterSettings = 1046,
  kAddServerTag = 1047,
  kRemoveServerTag = 1048,
  kRebalance = 1049,
  kRebalanceProgress = 1050,
  kCancelRebalance = 1051,
  kRegisterProducer = 1053,
  kGetProducer = 1054,
  kDeleteProducer = 1055,
  kAcquireLease = 1056,
  kReleaseLease = 1057,
  kDropLease = 1058,
  kTableStats = 1059,
  kAlterDatabase = 1060,
  kScanKv = 1061,
  kHealth = 1062,
  kListRemoteLogs = 1063,
  kListSnapshots = 1064,
  // Freshet's own, for its tiering workers.
  kTierCall = 20000,
  kTierRenew = 20001,
  // And for another node of the cluster, which takes over the connection.
  kPeer = 20002,
};

constexpr size_t kFrameLengthSize = 4;

struct RequestHeader {
  static constexpr size_t kSize = kFrameLengthSize + 8;

  // `start` holds at least kSize bytes. Fails if the length leaves no room for the header.
  static Result<RequestHeader> Parse(std::string_view start);
  void Write(std::string& out) const;

  size_t frame_size = 0;  // With the header.
  ApiKey key = ApiKey::kApiVersions;
  int16_t version = 0;
  int32_t id = 0;
};

struct ReplyHeader {
  static constexpr size_t kSize = kFrameLengthSize + 5;
  enum class Kind : uint8_t { kSuccess, kError };

  // `start` holds at least kSize bytes.
  static Result<ReplyHeader> Parse(std::string_view start);
  void Write(char* out) const;

  size_t frame_size = 0;  // With the header.
  Kind kind = Kind::kSuccess;
  int32_t id = 0;
};

}  // namespace freshet
