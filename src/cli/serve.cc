#include "cli/serve.h"

#include <rocksdb/env.h>
#include <spdlog/spdlog.h>

#include <boost/scope/scope_exit.hpp>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "backup/image.h"
#include "base/machine.h"
#include "base/settings_loader.h"
#include "cdc/pipelines.h"
#include "cli/allocator.h"
#include "cluster/cluster.h"
#include "cluster/enrolment.h"
#include "cluster/peer/tcp.h"
#include "lake/admission.h"
#include "lake/lake.h"
#include "server/http_server.h"
#include "server/rpc_server.h"
#include "stream/streams.h"
#include "stream/topic_tables.h"
#include "upgrade/column_ids.h"
#include "upgrade/upgrade.h"

namespace freshet {
namespace {

Result<Settings> Configure(const SettingTexts& texts) {
  LoadedSettings loaded = TRY(LoadSettings(texts, UsableMemory()));
  for (const std::string& notice : loaded.notices) spdlog::info("{}", notice);
  loaded.settings.max_open_log_files = std::min<uint64_t>(RaiseOpenFileLimit() / 4, 16'384);
  return std::move(loaded.settings);
}

// The meta store and the copy of etcd have the passwords of stores and pipelines. The rest of the
// data folder keeps its permissions, because Flink may read the snapshots as another user.
void ProtectSecrets(const Settings& settings) {
  std::vector folders{settings.data_dir + "/meta"};
  if (settings.clustered()) folders.push_back(settings.data_dir + "/etcd");
  for (const std::string& folder : folders) {
    std::error_code error;
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all, error);
    if (error) spdlog::warn("other users may be able to read {}: {}", folder, error.message());
  }
}

// A single node that is to found a cluster may have crashed, and have transactions to finish.
Status StopAlone(Settings settings, rocksdb::Env& env, const Clock& clock) {
  settings.etcd = {};
  settings.min_in_sync = 1;
  TRY(upgrade::MigrateEntries(settings, SystemDisk(), env, nullptr));
  const auto node = TRY(Node::Open(settings, SystemDisk(), env, clock));
  TRY(upgrade::MigrateTransactions(*node));
  TRY(node->Recover());
  TRY(node->transactions().CheckFinished());
  return node->Stop();
}

void Announce(const RunningServer& server) {
  const Settings& settings = server.settings;
  for (size_t i = 0; i < settings.listeners.size(); ++i) {
    fmt::println("Listening on {}://{}", settings.listeners[i].name, server.listeners[i]);
  }
  fmt::println("Listening on {}", server.url);
  fmt::println("Freshet is ready, with its data in {}. Give a Fluss client bootstrap.servers={}",
               settings.data_dir, server.listeners.front());
  std::ignore = std::fflush(stdout);
}

// Reusing freed memory is much quicker than asking for it again, so it is kept while there is room.
// What cannot be given back, such as the gaps between rows in use, is made up for by keeping fewer.
void WatchMemoryUntil(const sigset_t& signals, Node& node) {
  constexpr timespec kInterval{.tv_nsec = 50'000'000};
  const uint64_t limit_bytes = node.storage().settings.memory_bytes;
  const uint64_t margin = std::max<uint64_t>(limit_bytes / 5, 64 << 20);
  const int64_t most_borrowed = node.storage().rows.all.limit() * 3 / 4;
  const std::unique_ptr<MemoryCharge> borrowed = node.row_keeper().Borrow(0);
  constexpr int kCalmIntervals = 200;
  for (int64_t calm = kCalmIntervals; sigtimedwait(&signals, nullptr, &kInterval) < 0;) {
    if (ResidentMemory() + margin > limit_bytes) {
      ReleaseFreedMemory();
      calm = 0;
    } else if (++calm == kCalmIntervals) {
      KeepFreedMemory();
    }
    const auto excess = static_cast<int64_t>(ResidentMemory() + margin / 2 - limit_bytes);
    borrowed->Set(std::clamp<int64_t>(borrowed->bytes() + excess / 2, 0, most_borrowed));
    if (excess > 0) node.row_keeper().Trim();
  }
}

}  // namespace

Status Serve(const SettingTexts& texts, const std::function<Status(const RunningServer&)>& use) {
  const sigset_t stop_signals = BlockStopSignals();
  ShareFreedMemory();
  Settings settings = TRY(Configure(texts));
  rocksdb::Env& env = *rocksdb::Env::Default();
  env.LowerThreadPoolCPUPriority(rocksdb::Env::LOW, rocksdb::CpuPriority::kLow)
      .PermitUncheckedError();
  const SystemClock clock;

  const auto http = TRY(HttpServer::Start(settings));
  // A command that knows only bootstrap.servers asks for it.
  settings.texts["http.listener"] = format_as(http->address());
  const auto interrupted = [&] {
    constexpr timespec kNoWait{};
    return sigtimedwait(&stop_signals, nullptr, &kNoWait) > 0;
  };
  std::unique_ptr<cluster::Cluster> cluster;
  if (settings.clustered()) {
    if (!TRY(cluster::IsEnrolled(settings, SystemDisk(), env)))
      TRY(StopAlone(settings, env, clock));
    cluster = TRY(cluster::Cluster::Open(
        settings,
        {SystemDisk(), env, clock, cluster::TcpTransport(), TRY(cluster::Etcd::Open(settings))},
        interrupted));
  }
  TRY(upgrade::MigrateEntries(settings, SystemDisk(), env,
                              cluster ? cluster->shared_store().get() : nullptr));
  const auto admission = TRY(LakeAdmission::Open(settings));
  const auto node =
      TRY(Node::Open(settings, SystemDisk(), env, clock, cluster ? &cluster->topology() : nullptr,
                     cluster ? cluster->shared_store() : nullptr, admission.get()));
  const auto attached =
      cluster ? cluster->Attach(*node, node->peers(), node->tables().disk()) : nullptr;
  ProtectSecrets(settings);
  TRY(upgrade::MigrateTransactions(*node));
  TRY(node->Recover());
  TRY(upgrade::MigrateMetadata(*node));
  // A full disk must not stop a start.
  if (const Status watched =
          node->storage().crashes->Watch(SystemDisk(), settings.data_dir, settings.server_id);
      !watched) {
    if (watched.error().code == Errc::kNewerFormat) return watched;
    spdlog::warn("a crash may go uncounted: {}", watched.error().message);
  }
  const auto lake = TRY(Lake::Open(node->backend()));
  stream::Directory relations(node->backend());
  TRY(relations.Load());
  const auto topics = stream::NewTopicTables(relations);
  const auto sql = TRY(Sql::Open(node->backend(), *lake, topics.get()));
  auto loads = TRY(Loads::Open(*sql, format_as(http->address())));
  auto streams = TRY(stream::Streams::Open(*sql, relations));
  auto pipelines = TRY(cdc::Pipelines::Open(*sql));
  const auto images = backup::ServeImages({*node, node->peers(), node->transactions()},
                                          ScratchFolder(node->backend()));
  Service service(*node, *lake, cluster.get());
  const auto rpc = TRY(RpcServer::Bind(service));
  node->StartBackground(&sql->companions());
  // A start that fails must not leave that work running without `sql`.
  const boost::scope::scope_exit background([&] { node->StopBackground(); });
  if (cluster) TRY(cluster->Join(rpc->addresses()));
  std::jthread upgrading = upgrade::MigrateRows(node->backend());
  node->supervisor().statuses().Start();
  lake->Start();
  loads->jobs().Start();
  streams->Start();
  pipelines->Start();
  http->Attach({service, *sql, *loads, *streams, *pipelines});
  rpc->Start();

  const Status used =
      use({settings, fmt::format("{}://{}", settings.http_scheme(), http->address()),
           rpc->addresses(), interrupted, [&] { WatchMemoryUntil(stop_signals, *node); }});
  spdlog::info("stopping");
  // On a busy machine, background work would take minutes to reach its next look at the stop.
  RestorePriorities();
  upgrading.request_stop();
  // This also cuts short the upgrade's wait for a majority that has already stopped.
  if (cluster) cluster->HandOver();
  upgrading = {};
  admission->Stop();
  lake->Stop();
  http->Detach();
  pipelines.reset();
  streams.reset();
  loads.reset();
  node->supervisor().statuses().Stop();
  rpc->StopTakingRequests();
  if (cluster) cluster->Leave();
  TRY(node->Stop());
  return used;
}

Status RunServerCommand(const std::string& config, const std::vector<std::string>& overrides) {
  SettingTexts texts;
  if (!config.empty()) texts = TRY(ReadSettingsFile(config));
  for (const std::string& assignment : overrides) TRY(Override(texts, assignment));
  return Serve(texts, [](const RunningServer& server) {
    Announce(server);
    server.await_stop();
    return Status();
  });
}

}  // namespace freshet
