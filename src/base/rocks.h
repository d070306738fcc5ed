#pragma once

#include <rocksdb/env.h>
#include <rocksdb/options.h>
#include <rocksdb/status.h>

#include <memory>
#include <string_view>

#include "base/result.h"

// What the stores built on RocksDB share. Only modules that link RocksDB include this.
namespace freshet {

// `store` names the folder, for the message.
inline Status FromRocks(const rocksdb::Status& status, std::string_view store) {
  if (status.ok()) return {};
  Errc code = Errc::kIo;
  const std::string message = status.ToString();
  // RocksDB drops the subcode where it wraps one status in another, so IsNoSpace() would miss some.
  if (message.contains("No space left on device")) code = Errc::kDiskFull;
  if (status.IsCorruption()) code = Errc::kDamaged;
  return Fail(code, "{}: {}", store, message);
}

inline rocksdb::Options BaseRocksOptions(rocksdb::Env& env) {
  // Every failure reaches the caller as a status, so RocksDB's own diary is not kept.
  struct Silent final : rocksdb::Logger {
    using Logger::Logv;
    void Logv(const char* /*format*/, va_list /*arguments*/) override {}
  };
  rocksdb::Options options;
  options.env = &env;
  options.create_if_missing = true;
  options.info_log = std::make_shared<Silent>();
  options.allow_fallocate = false;
  options.max_bgerror_resume_count = 0;  // Each store resumes at its next write.
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.max_file_opening_threads = 1;
  options.max_manifest_file_size = size_t{16} << 20;
  return options;
}

}  // namespace freshet
