#include "cli/cluster_command.h"

#include <nlohmann/json.hpp>
#include <ranges>
#include <thread>
#include "cli/terminal.h"

namespace freshet {
namespace {

using nlohmann::ordered_json;

constexpr int64_t kMaxShownBuckets = 20;

Result<ordered_json> AskCluster(const ServerOptions& server, const std::string& method,
                                const std::string& path) {
  return ordered_json::parse(TRY(HttpClient(server).Ask(method, "/v1/cluster" + path)));
}

std::string Plain(const ordered_json& value) {
  if (value.is_null() || (value.is_string() && value.get_ref<const std::string&>().empty()))
    return "-";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string RebalanceLine(const ordered_json& rebalance) {
  return fmt::format("The last rebalance is {}: {} of {} buckets have moved\n",
                     Plain(rebalance["state"]), Plain(rebalance["done"]),
                     Plain(rebalance["moves"]));
}

std::string BucketName(const ordered_json& bucket) {
  return fmt::format("Bucket {} of {}{}", Plain(bucket["bucket"]), Plain(bucket["table"]),
                     bucket["partition"].is_null() ? "" : "/" + Plain(bucket["partition"]));
}

// It leaves out the replicas that have caught up by the log.
std::string CloneLines(const ordered_json& clones) {
  std::string text;
  int64_t count = 0;
  for (const ordered_json& clone : clones) {
    if ((clone["kind"] == "log" && clone["state"] == "DONE") || ++count > kMaxShownBuckets)
      continue;
    text += fmt::format("{}{} on server {}: {} clone, {}, {} bytes{}\n", count == 1 ? "\n" : "",
                        BucketName(clone), Plain(clone["server"]), Plain(clone["kind"]),
                        Plain(clone["state"]), Plain(clone["bytes"]),
                        clone["error"].is_null() ? "" : ": " + Plain(clone["error"]));
  }
  return count > kMaxShownBuckets ? text + fmt::format("And {} more\n", count - kMaxShownBuckets)
                                  : text;
}

std::string Summary(const ordered_json& state) {
  std::string text = fmt::format("Cluster {} is {}, with {} buckets\n\n", Plain(state["name"]),
                                 Plain(state["health"]), state["buckets"].size());
  if (state["etcd_error"].is_string()) text += Plain(state["etcd_error"]) + "\n\n";
  static constexpr std::string_view kLine = "{:<7} {:<8} {:<22} {:<10} {:>8} {:>8} {:>8}  {}\n";
  text += fmt::format(kLine, "SERVER", "STATE", "ADDRESS", "RACK", "REPLICAS", "IN SYNC", "LEADERS",
                      "TAG");
  for (const ordered_json& one : state["servers"])
    text += fmt::format(kLine, Plain(one["id"]), Plain(one["state"]), Plain(one["address"]),
                        Plain(one["rack"]), Plain(one["replicas"]), Plain(one["in_sync"]),
                        Plain(one["leaders"]), Plain(one["tag"]));
  int64_t ailing = 0;
  for (const ordered_json& bucket : state["buckets"]) {
    const bool led = !bucket["leader"].is_null();
    const bool too_few = bucket["replicas_due"] > bucket["replicas"].size();
    if ((led && !too_few && bucket["in_sync"].size() == bucket["replicas"].size()) ||
        ++ailing > kMaxShownBuckets)
      continue;
    text += fmt::format("{}{} {}has {} in sync, of {}", ailing == 1 ? "\n" : "", BucketName(bucket),
                        led ? "" : "has no leader, and ", Plain(bucket["in_sync"]),
                        Plain(bucket["replicas"]));
    if (too_few) text += fmt::format(". It should have {} replicas", Plain(bucket["replicas_due"]));
    if (bucket["majority"] > bucket["in_sync"].size())
      text += fmt::format(". A write needs {}", Plain(bucket["majority"]));
    text += "\n";
  }
  if (ailing > kMaxShownBuckets) text += fmt::format("And {} more\n", ailing - kMaxShownBuckets);
  text += CloneLines(state["clones"]);
  return state["rebalance"].is_null() ? text : text + "\n" + RebalanceLine(state["rebalance"]);
}

}  // namespace

Status RunClusterCommand(const ServerOptions& server, const ClusterOptions& options) {
  ordered_json state = TRY(AskCluster(server, options.method, options.path));
  for (std::string told; options.await_rebalance && state["rebalance"]["state"] == "RUNNING";) {
    if (std::exchange(told, RebalanceLine(state["rebalance"])) != told)
      fmt::print(stderr, "{}", told);
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    state = TRY(AskCluster(server, "GET", ""));
  }
  TRY(Print(options.json ? state.dump(2) + "\n" : Summary(state)));
  if (!options.await_rebalance || state["rebalance"]["state"] == "COMPLETED") return {};
  return Fail(Errc::kCancelled, "the rebalance was cancelled");
}

}  // namespace freshet
