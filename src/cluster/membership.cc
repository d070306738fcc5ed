#include "cluster/membership.h"

#include <spdlog/spdlog.h>

#include "base/background.h"

namespace freshet::cluster {
namespace {

constexpr int kRenewalsEachLease = 6;

// Counted from before etcd was asked, and with a tenth to spare for clocks that run apart.
Lease::Time EndOfLease(const Settings& settings) {
  return std::chrono::steady_clock::now() + settings.cluster_lease * 9 / 10;
}

}  // namespace

void Membership::Start(Member member) {
  const MutexLock lock(mutex_);
  member_ = std::move(member);
  thread_ = std::jthread(std::bind_front(&Membership::Run, this));
}

void Membership::End() {
  thread_ = {};
  const Session ended = session();
  ended.lease->Set(Lease::Time::min());
  // If it fails, the lease expires.
  if (ended.id != 0) std::ignore = mirror_.etcd().Revoke(lease_id_);
}

Membership::Session Membership::session() const {
  const MutexLock lock(mutex_);
  return session_;
}

Status Membership::Check() const {
  const MutexLock lock(mutex_);
  if (session_.lease->valid()) return {};
  return Fail(Errc::kBusy, "server {} has no lease: {}", settings_.server_id,
              trouble_.empty() ? "it has expired" : trouble_);
}

void Membership::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const Status sound = mirror_.CheckSound();
    const Status status = sound.and_then([&] { return session().id == 0 ? Begin() : Renew(); });
    MutexLock lock(mutex_);
    if (!sound) session_.lease->Set(Lease::Time::min());
    const std::string trouble = status ? "" : status.error().message;
    if (std::exchange(trouble_, trouble).empty() && !status) spdlog::warn("{}", trouble);
    lock.Unlock();
    Sleep(status ? settings_.cluster_lease / kRenewalsEachLease : Millis(100), stop);
  }
}

Status Membership::Begin() {
  if (TRY(mirror_.etcd().Get(KeyOfMember(settings_.server_id))).value)
    return Fail(Errc::kInUse, "another session has tablet-server.id {}", settings_.server_id);
  Session session;
  session.lease->Set(EndOfLease(settings_));
  const int64_t lease_id = TRY(mirror_.etcd().Grant(settings_.cluster_lease));
  MutexLock lock(mutex_);
  member_.session = 0;
  const Etcd::Transaction joining = Replace(settings_.server_id, member_, lease_id);
  lock.Unlock();
  session.id = TRY(mirror_.Submit({&joining, 1}));
  if (session.id == 0)
    return Fail(Errc::kInUse, "another session has tablet-server.id {}", settings_.server_id);
  spdlog::info("joined the cluster '{}' as server {}", settings_.cluster_name, settings_.server_id);
  lock.Relock();
  member_.session = session.id;
  session_ = std::move(session);
  lease_id_ = lease_id;
  return {};
}

Status Membership::Renew() {
  const Lease::Time end = EndOfLease(settings_);
  const bool renewed = TRY(mirror_.etcd().Renew(lease_id_, settings_.cluster_lease / 4));
  const MutexLock lock(mutex_);
  session_.lease->Set(renewed ? end : Lease::Time::min());
  if (renewed) return {};
  session_ = {};
  return Fail(Errc::kBusy, "its lease has expired, so this server joins anew");
}

Status Membership::AnnounceLeaving() {
  TRY(Check());
  MutexLock lock(mutex_);
  member_.leaving = true;
  const Etcd::Transaction leaving = Replace(settings_.server_id, member_, lease_id_);
  lock.Unlock();
  TRY(mirror_.Commit({&leaving, 1}));
  return {};
}

}  // namespace freshet::cluster
