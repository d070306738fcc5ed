#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace freshet {

// What went wrong, in enough detail for each door to choose its own protocol's code. The nodes
// of a cluster send each other these numbers, so a new one goes at the end.
enum class Errc : uint8_t {
  // The caller's input.
  kMalformed,         // Bytes or arguments that can never be accepted.
  kChecksumMismatch,  // Bytes that changed on their way here.
  kTooLarge,
  kUnsupported,
  kUnauthenticated,
  kUnauthorized,
  kSecurityDisabled,
  kInvalidConfig,
  kInvalidClusterSetting,
  kInvalidAcks,
  kInvalidProjection,
  kInvalidTargetColumns,
  kInvalidTimestamp,
  kOffsetOutOfRange,
  kOutOfOrderSequence,
  kDeletesDisabled,
  kInvalidProducerId,
  kInvalidScan,
  kCursorMissing,
  kTooManyCursors,
  kBusy,      // The same request will be taken later.
  kConflict,  // Others have changed what a transaction read.
  kCancelled,
  kTimedOut,
  // The catalog.
  kDatabaseMissing,
  kDatabaseExists,
  kDatabaseNotEmpty,
  kInvalidDatabase,
  kTableMissing,
  kTableExists,
  kInvalidTable,
  kInvalidAlteration,
  kNoPrimaryKey,
  kNotPartitioned,
  kSchemaMissing,
  kPartitionMissing,
  kPartitionExists,
  kInvalidPartition,
  kTooManyPartitions,
  kTooManyBuckets,
  kInvalidReplicationFactor,
  kBucketMissing,
  kSnapshotMissing,
  kLakeSnapshotMissing,
  kLakeNotConfigured,
  kLakeTableExists,
  // The cluster.
  kNotLeader,
  kTooFewReplicas,
  kTooFewReplicasAfterWrite,
  kServerMissing,
  kTagExists,
  kTagMissing,
  kRebalanceRefused,
  kNoRebalance,
  // Storage.
  kFileMissing,
  kDiskFull,
  kIo,
  kDamaged,      // Stored bytes are not what was written.
  kNewerFormat,  // Stored by a later version of Freshet.
  kInUse,
  kUnfinished,  // A transaction is committed, but its rows cannot be read yet.
};

struct Error {
  Errc code;
  std::string message;
};

// Whether a table or partition has gone.
inline bool IsDrop(const Error& error) {
  return error.code == Errc::kTableMissing || error.code == Errc::kPartitionMissing;
}

// Whether a job that has failed with it should start again from its last commit.
inline bool MayPass(const Error& error) {
  using enum Errc;
  return std::ranges::contains(
      std::array{kBusy, kConflict, kTimedOut, kDiskFull, kIo, kUnfinished, kNotLeader}, error.code);
}

template <typename T>
using Result = std::expected<T, Error>;
using Status = Result<void>;

// Makes the failure of any Result: `return Fail(Errc::kIo, "cannot read {}", path);`.
template <typename... Args>
[[gnu::cold]] std::unexpected<Error> Fail(Errc code, fmt::format_string<Args...> format,
                                          Args&&... args) {
  return std::unexpected(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

// Refuses stored data that a later version of Freshet wrote. `what` names the file or store.
inline Status CheckFormatVersion(std::string_view what, int64_t found, int64_t newest_known) {
  if (found <= newest_known) return {};
  return Fail(Errc::kNewerFormat,
              "{} has format version {}, but this Freshet reads up to version {}; upgrade Freshet",
              what, found, newest_known);
}

namespace internal {
template <typename T, typename E>
T Unwrap(std::expected<T, E>&& result) {
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}
}  // namespace internal

}  // namespace freshet

// Yields a Result's value, or returns its error from the enclosing function.
#define TRY(...)                                             \
  ({                                                         \
    auto try_result = (__VA_ARGS__);                         \
    if (!try_result) [[unlikely]]                            \
      return std::unexpected(std::move(try_result).error()); \
    ::freshet::internal::Unwrap(std::move(try_result));      \
  })
