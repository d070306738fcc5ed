#include "cluster/etcd/history.h"

#include <algorithm>

namespace freshet::cluster {
namespace {

Result<std::string> FounderOf(const EtcdEntries& entries) {
  const auto found = entries.find(kFoundingKey);
  if (found == entries.end()) return "";
  return TRY(ParseFounding(found->second.value)).value("founder", "");
}

}  // namespace

EtcdEntries ByKey(std::vector<Etcd::Entry> entries) {
  EtcdEntries by_key;
  for (Etcd::Entry& entry : entries) {
    Etcd::Entry& place = by_key[entry.key];
    place = std::move(entry);
  }
  return by_key;
}

std::vector<Etcd::Entry> Under(const EtcdEntries& entries, const std::string& prefix) {
  std::vector<Etcd::Entry> found;
  for (auto next = entries.lower_bound(prefix);
       next != entries.end() && next->first.starts_with(prefix); ++next)
    found.push_back(next->second);
  return found;
}

Result<Json> ParseFounding(const std::optional<std::string>& value) {
  Json founding = Json::parse(value.value_or("{}"), nullptr, false);
  if (!founding.is_object()) return Fail(Errc::kDamaged, "etcd's key {} is damaged", kFoundingKey);
  TRY(CheckFormatVersion("the cluster in etcd", founding.value("version", 0), kClusterVersion));
  return founding;
}

Result<bool> IsSameCluster(const EtcdEntries& one, const EtcdEntries& other) {
  const std::string founder = TRY(FounderOf(one));
  return !founder.empty() && founder == TRY(FounderOf(other));
}

History History::Of(const EtcdEntries& entries) {
  History history{std::ssize(Under(entries, kRecoveredPrefix))};
  for (const Etcd::Entry& stamp : Under(entries, kStampPrefix))
    history.stamps[stamp.key] = stamp.modified;
  return history;
}

bool History::Includes(const Stamps& others) const {
  return std::ranges::all_of(others, [&](const auto& other) {
    const auto own = stamps.find(other.first);
    return own != stamps.end() && own->second >= other.second;
  });
}

bool History::IsAheadOf(const History& other) const {
  return generation == other.generation ? !other.Includes(stamps) : generation > other.generation;
}

std::string History::recovery_prefix() const {
  return fmt::format("{}{}/", kRecoveryPrefix, generation);
}

std::string History::recovered_key() const {
  return fmt::format("{}{}", kRecoveredPrefix, generation);
}

Etcd::Transaction History::SetRecoveryKey(std::string_view name, std::string value) const {
  return {{{.key = recovered_key()}}, {{recovery_prefix().append(name), std::move(value)}}};
}

}  // namespace freshet::cluster
