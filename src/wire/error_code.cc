#include "wire/error_code.h"

#include <boost/locale/encoding_utf.hpp>

namespace freshet {

int32_t FlussErrorCode(Errc code) {
  using enum Errc;
  switch (code) {
      // clang-format off
    case kUnsupported:              return 2;
    case kDatabaseMissing:          return 4;
    case kDatabaseNotEmpty:         return 5;
    case kDatabaseExists:           return 6;
    case kTableMissing:             return 7;
    case kTableExists:              return 8;
    case kSchemaMissing:            return 9;
    case kNotLeader:                return 12;
    case kTooLarge:                 return 13;
    case kChecksumMismatch:         return 14;
    case kInvalidTable:             return 15;
    case kInvalidDatabase:          return 16;
    case kInvalidReplicationFactor: return 17;
    case kInvalidAcks:              return 18;
    case kOffsetOutOfRange:         return 19;
    case kNoPrimaryKey:             return 20;
    case kBucketMissing:            return 21;
    case kIo: case kBusy:           return 26;
    case kTooFewReplicasAfterWrite: return 28;
    case kTooFewReplicas:           return 29;
    case kOutOfOrderSequence:       return 31;
    case kInvalidProjection:        return 34;
    case kInvalidTargetColumns:     return 35;
    case kPartitionMissing:         return 36;
    case kNotPartitioned:           return 37;
    case kInvalidTimestamp:         return 38;
    case kInvalidConfig:            return 39;
    case kLakeNotConfigured:        return 40;
    case kSnapshotMissing:          return 41;
    case kPartitionExists:          return 42;
    case kInvalidPartition:         return 43;
    case kTooManyPartitions:        return 45;
    case kUnauthenticated:          return 46;
    case kSecurityDisabled:         return 47;
    case kUnauthorized:             return 48;
    case kTooManyBuckets:           return 49;
    case kLakeSnapshotMissing:      return 53;
    case kLakeTableExists:          return 54;
    case kInvalidAlteration:        return 56;
    case kDeletesDisabled:          return 57;
    case kServerMissing:            return 58;
    case kTagExists:                return 59;
    case kTagMissing:               return 60;
    case kRebalanceRefused:         return 61;
    case kNoRebalance:              return 62;
    case kInvalidProducerId:        return 63;
    case kInvalidClusterSetting:    return 64;
    case kCursorMissing:            return 67;
    case kInvalidScan:              return 68;
    case kTooManyCursors:           return 69;
    case kDiskFull:                 return 70;
    // clang-format on
    // Fluss's own codes for bad records and bad storage are all retried.
    case kMalformed:
    case kFileMissing:
    case kDamaged:
    case kNewerFormat:
    case kInUse:
    case kConflict:
    case kCancelled:
    case kTimedOut:
    case kUnfinished:
      break;
  }
  return -1;
}

std::string FlussErrorMessage(const Error& error) {
  constexpr size_t kMaxSize = 1024;
  return boost::locale::conv::utf_to_utf<char>(error.message.substr(0, kMaxSize));
}

}  // namespace freshet
