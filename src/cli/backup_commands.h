#pragma once

#include <optional>
#include <vector>

#include "cli/http_client.h"

namespace freshet {

struct BackupOptions {
  std::string location;
  std::vector<std::string> settings;  // The store's, as "name=value".
  std::optional<int32_t> kept;
  std::optional<int32_t> number;
  std::string data_dir = "./freshet-data";
};

Status RunBackupCommand(const ServerOptions& server, const BackupOptions& options);
Status ListBackups(const BackupOptions& options);
Status RunRestoreCommand(const BackupOptions& options);
Status RunCheckCommand(const std::string& data_dir);

}  // namespace freshet
