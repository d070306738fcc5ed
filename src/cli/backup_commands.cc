#include "cli/backup_commands.h"

#include <rocksdb/env.h>
#include <sys/stat.h>

#include "backup/check.h"
#include "backup/restore.h"
#include "base/settings_file.h"
#include "cdc/secrets.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "stream/secrets.h"

namespace freshet {
namespace {

// A backup has every row, and the verifiers of logins' passwords.
constexpr mode_t kOnlyOwner = 077;

Result<backup::Repository> OpenRepository(const BackupOptions& options) {
  SettingTexts settings;
  for (const std::string& assignment : options.settings) TRY(Override(settings, assignment));
  return backup::Repository::Open(options.location, {std::from_range, settings});
}

Result<std::vector<int64_t>> SomeNumbers(backup::Repository& repository) {
  std::vector<int64_t> numbers = TRY(repository.Numbers());
  if (numbers.empty()) return Fail(Errc::kFileMissing, "{} has no backups", repository.location());
  return numbers;
}

std::string BackupLine(int64_t number, const backup::Manifest& manifest) {
  return fmt::format("Backup {}, of {:%F %T} UTC, has {} in {}", number,
                     std::chrono::floor<std::chrono::seconds>(manifest.taken),
                     ShowBytes(manifest.bytes()), Counted(std::ssize(manifest.files), "file"));
}

Status PrintMissingSecrets(const std::string& data_dir) {
  const MetaStore::Entries entries =
      TRY(TRY(ReadRocksMetaStore(*rocksdb::Env::Default(), data_dir + "/meta"))->Scan(""));
  std::vector<std::string> lines = TRY(stream::ListMissingSecrets(entries));
  lines.append_range(TRY(cdc::ListMissingSecrets(entries)));
  if (!lines.empty()) TRY(Print("A backup has no secrets. Give these once the server runs:\n"));
  for (const std::string& line : lines) TRY(Print(fmt::format("- {}\n", line)));
  return {};
}

}  // namespace

Status RunBackupCommand(const ServerOptions& server, const BackupOptions& options) {
  umask(kOnlyOwner);
  backup::Repository repository = TRY(OpenRepository(options));
  const backup::Repository::Added added =
      TRY(repository.Add([&](const backup::Manifest& earlier, const backup::Sink& sink) {
        return HttpClient(server).Send("POST", "/v1/backup", earlier.Encode(), sink,
                                       {{"TE", "trailers"}});
      }));
  TRY(Print(fmt::format("{}; {} were new\n", BackupLine(added.number, added.manifest),
                        ShowBytes(added.new_bytes))));
  return options.kept ? repository.Prune(*options.kept) : Status();
}

Status ListBackups(const BackupOptions& options) {
  backup::Repository repository = TRY(OpenRepository(options));
  for (const int64_t number : TRY(SomeNumbers(repository))) {
    const Result<backup::Manifest> manifest = repository.Read(number);
    TRY(Print((manifest ? BackupLine(number, *manifest) : manifest.error().message) + "\n"));
  }
  return {};
}

Status RunRestoreCommand(const BackupOptions& options) {
  umask(kOnlyOwner);
  backup::Repository repository = TRY(OpenRepository(options));
  const std::vector<int64_t> numbers = TRY(SomeNumbers(repository));
  const int64_t number = options.number.value_or(numbers.back());
  if (!std::ranges::contains(numbers, number))
    return Fail(Errc::kFileMissing, "{} has no backup {}; the oldest is {} and the newest {}",
                repository.location(), number, numbers.front(), numbers.back());
  const backup::Manifest manifest = TRY(repository.Read(number));
  TRY(Print(BackupLine(number, manifest) + "\n"));
  TRY(backup::Restore(repository, manifest, options.data_dir, *rocksdb::Env::Default()));
  TRY(Print(fmt::format("It is restored in {}\n", options.data_dir)));
  TRY(PrintMissingSecrets(options.data_dir));
  return RunCheckCommand(options.data_dir);
}

Status RunCheckCommand(const std::string& data_dir) {
  const backup::CheckReport report =
      TRY(backup::CheckFolder(data_dir, SystemDisk(), *rocksdb::Env::Default()));
  TRY(Print(fmt::format("Checked {} with {}, {} and {}\n", Counted(report.logs, "log"),
                        Counted(report.offsets, "record"), Counted(report.keys, "stored key"),
                        Counted(report.rowsets, "rowset"))));
  for (const std::string& problem : report.problems) TRY(Print(fmt::format("- {}\n", problem)));
  if (report.problems.empty()) return Print("Nothing is damaged\n");
  return Fail(Errc::kDamaged, "{} has {}", data_dir,
              Counted(std::ssize(report.problems), "problem"));
}

}  // namespace freshet
