#include "sql/error_kind.h"

#include <utility>

namespace freshet {

ErrorKind ErrorKindOf(Errc cause) {
  using enum Errc;
  switch (cause) {
    case kUnauthenticated:
      return ErrorKind::kUnauthenticated;
    case kUnauthorized:
      return ErrorKind::kForbidden;
    case kDatabaseMissing:
    case kTableMissing:
    case kPartitionMissing:
    case kLakeSnapshotMissing:
    case kServerMissing:
    case kFileMissing:
      return ErrorKind::kNotFound;
    case kDatabaseExists:
    case kTableExists:
    case kPartitionExists:
    case kLakeTableExists:
    case kInUse:
      return ErrorKind::kAlreadyExists;
    case kConflict:
    case kRebalanceRefused:
      return ErrorKind::kConflict;
    case kTooLarge:
      return ErrorKind::kTooLarge;
    case kUnsupported:
      return ErrorKind::kUnsupported;
    case kCancelled:
      return ErrorKind::kCancelled;
    case kTimedOut:
      return ErrorKind::kTimedOut;
    case kBusy:
      return ErrorKind::kBusy;
    case kDiskFull:
      return ErrorKind::kDiskFull;
    case kUnfinished:
      return ErrorKind::kCommittedButNotVisible;
    case kIo:
    case kDamaged:
    case kNewerFormat:
    case kChecksumMismatch:
      return ErrorKind::kStorageFault;
    default:
      return ErrorKind::kInvalid;
  }
}

std::string_view format_as(ErrorKind kind) {
  using enum ErrorKind;
  switch (kind) {
    case kUnauthenticated:
      return "UNAUTHENTICATED";
    case kForbidden:
      return "FORBIDDEN";
    case kNotFound:
      return "NOT_FOUND";
    case kAlreadyExists:
      return "ALREADY_EXISTS";
    case kConflict:
      return "CONFLICT";
    case kTooLarge:
      return "TOO_LARGE";
    case kUnsupported:
      return "UNSUPPORTED";
    case kCancelled:
      return "CANCELLED";
    case kTimedOut:
      return "TIMED_OUT";
    case kBusy:
      return "BUSY";
    case kDiskFull:
      return "DISK_FULL";
    case kCommittedButNotVisible:
      return "COMMITTED_BUT_NOT_VISIBLE";
    case kStorageFault:
      return "STORAGE_FAULT";
    case kInvalid:
      return "INVALID";
  }
  std::unreachable();
}

}  // namespace freshet
