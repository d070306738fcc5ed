#include "cli/tier_command.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <ranges>

#include "base/listener_settings.h"
#include "base/machine.h"
#include "base/settings_loader.h"
#include "base/units.h"
#include "cli/cluster_coordinator.h"
#include "lake/tiering/worker.h"

namespace freshet {
namespace {

Result<SettingTexts> ParseFlags(const std::vector<std::string>& arguments) {
  SettingTexts flags;
  for (auto next = arguments.begin(); next != arguments.end(); ++next) {
    // It may be a secret that has lost its name.
    if (!next->starts_with("--") && !next->starts_with("-D"))
      return Fail(Errc::kInvalidConfig, "argument {} is not --name value or -Dname=value",
                  next - arguments.begin() + 1);
    std::string assignment = next->substr(2);
    if (!assignment.contains('=')) {
      if (++next == arguments.end())
        return Fail(Errc::kInvalidConfig, "--{} has no value", assignment);
      assignment += (assignment.empty() ? "" : "=") + *next;
    }
    TRY(Override(flags, assignment));
  }
  return flags;
}

std::string Take(SettingTexts& flags, const char* name, const std::string& otherwise = "") {
  const auto node = flags.extract(name);
  return node ? node.mapped() : otherwise;
}

Result<RpcClient::Options> TakeServer(SettingTexts& flags) {
  RpcClient::Options server{.name = Take(flags, "pipeline.name", "freshet-tier"),
                            .user = Take(flags, "fluss.client.security.sasl.username"),
                            .password = Take(flags, "fluss.client.security.sasl.password")};
  if (const char* password = std::getenv("FRESHET_PASSWORD"); password && server.password.empty())
    server.password = password;
  const std::string ca_file = Take(flags, "fluss.client.security.ssl.ca-file");
  if (TRY(ParseBoolean(Take(flags, "fluss.client.security.ssl.enabled", "false"))) ||
      !ca_file.empty())
    server.tls = {ca_file};
  for (const std::string& address : SplitList(Take(flags, "fluss.bootstrap.servers")))
    server.addresses.push_back(TRY(ParseAddress(address)));
  if (server.addresses.empty())
    return Fail(Errc::kInvalidConfig, "--fluss.bootstrap.servers HOST:PORT is needed");
  return server;
}

Result<LakeConfigs> TakeLakes(SettingTexts& flags) {
  SettingTexts own;
  for (const auto& [name, value] : flags) {
    if (name.starts_with("datalake."))
      own[name] = value;
    else if (!name.starts_with("fluss.client.security."))
      spdlog::info("ignoring '{}': it is for Flink, or for Fluss's own job", name);
  }
  Settings settings = TRY(LoadSettings(own, 0)).settings;
  if (!settings.lake_format.empty()) settings.lakes.try_emplace(settings.lake_format);
  if (settings.lakes.empty())
    return Fail(Errc::kInvalidConfig,
                "--datalake.format and --datalake.<format>.warehouse are needed");
  return ParseLakeConfigs(settings.lakes);
}

}  // namespace

Status RunTierCommand(const std::vector<std::string>& arguments) {
  SettingTexts flags = TRY(ParseFlags(arguments));
  const auto threads = TRY(ParseInteger(Take(flags, "parallelism.default", "1"), 1, 256)
                               .transform_error([](Error error) {
                                 error.message.insert(0, "parallelism.default: ");
                                 return error;
                               }));
  const RpcClient::Options server = TRY(TakeServer(flags));
  const LakeConfigs configs = TRY(TakeLakes(flags));
  for (const LakeConfig& config : configs | std::views::values) TRY(ProbeWarehouse(config, {}));
  // A server that is down may come back, but a wrong login stays wrong.
  if (const auto tried =
          RpcClient(server).Call(ApiKey::kTierRenew, {}, {ClusterCoordinator::kAnswerTime});
      !tried && tried.error().code != Errc::kIo)
    return std::unexpected(tried.error());

  const sigset_t stop_signals = BlockStopSignals();
  ClusterCoordinator coordinator(server);
  std::stop_source stop;
  const Worker worker(coordinator, configs, {static_cast<int32_t>(threads), true},
                      stop.get_token());
  fmt::println("{} is ready", server.name);
  std::ignore = std::fflush(stdout);
  int signal = 0;
  sigwait(&stop_signals, &signal);
  stop.request_stop();
  return {};
}

}  // namespace freshet
