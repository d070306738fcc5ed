#include "transaction/part_store.h"

#include <spdlog/spdlog.h>

#include "base/units.h"

namespace freshet::transaction {
namespace {

constexpr size_t kPieceBytes = 2 << 20;

// A file's name is its transaction, a dot and the number of the copy.
int64_t TransactionOfFile(const std::string& name) {
  return std::strtoll(name.c_str(), nullptr, 10);
}

}  // namespace

PartStore::PartStore(const Context& context)
    : context_(context),
      disk_(context.store.storage().disk),
      folder_(context.store.storage().settings.data_dir + "/staged"),
      serving_{context.peers.Offer("stage", *this, &PartStore::AnswerStage),
               context.peers.Offer("parts", *this, &PartStore::AnswerParts),
               context.peers.Offer("parts in use", *this, &PartStore::AnswerUsed)} {}

std::string PartStore::PathOf(const Settings& settings, int64_t transaction, int64_t copy) {
  return fmt::format("{}/staged/{}.{}", settings.data_dir, transaction, copy);
}

Status PartStore::Load() {
  for (const std::string& name : TRY(disk_.List(folder_))) {
    const Result<int64_t> copy = ParseInteger(name.substr(name.find('.') + 1), 0, INT64_MAX);
    last_copy_ = std::max(last_copy_.load(), copy.value_or(0));
    const std::string path = fmt::format("{}/{}", folder_, name);
    // The last run may have ended between the file's last write and its sync.
    TRY(TRY(disk_.Open(path, OpenMode::kExisting))->Sync());
    // Sweep() removes one that was not finished.
    if (const Status added = Add(TransactionOfFile(name), path);
        !added && added.error().code != Errc::kDamaged)
      return added;
  }
  return disk_.SyncDirectory(folder_);
}

Status PartStore::Add(int64_t transaction, const std::string& path) {
  const PartReader reader = TRY(PartReader::Open(disk_, path));
  const MutexLock lock(mutex_);
  files_[transaction].emplace_back(path, reader.targets());
  return {};
}

Bucket::Hold PartStore::Use(int64_t transaction) {
  const MutexLock lock(mutex_);
  return {this, [this, use = used_.insert(transaction)](const void*) {
            const MutexLock ending(mutex_);
            used_.erase(use);
          }};
}

TargetSet PartStore::Lacking(int64_t transaction, TargetSet targets) const {
  const MutexLock lock(mutex_);
  if (!files_.contains(transaction)) return targets;
  for (const Entry& entry : files_.at(transaction))
    std::erase_if(targets, [&](int32_t target) { return entry.targets.contains(target); });
  return targets;
}

Status PartStore::Obtain(int64_t transaction, TargetSet targets, ServerId first) {
  targets = Lacking(transaction, std::move(targets));
  if (targets.empty()) return {};
  const Bucket::Hold use = Use(transaction);
  const Topology& topology = context_.peers.topology();
  Servers sources = topology.Members();
  std::erase(sources, topology.self());
  std::ranges::stable_partition(sources, [&](ServerId server) { return server == first; });
  bool all_answered = !topology.IsAnyDown();
  for (const ServerId server : sources) {
    Result<bool> copied = true;
    while (copied == true && !targets.empty()) {
      copied = CopyFrom(server, transaction, targets);
      targets = Lacking(transaction, std::move(targets));
    }
    if (targets.empty()) return {};
    if (!copied && !IsFailover(copied.error())) return std::unexpected(copied.error());
    all_answered = all_answered && copied.has_value();
  }
  if (all_answered && sources.size() + 1 == topology.Members().size())
    return Fail(Errc::kDamaged, "the staged parts of transaction {} are damaged or missing",
                transaction);
  return Fail(Errc::kNotLeader, "no running node has the staged parts of transaction {}",
              transaction);
}

Result<bool> PartStore::CopyFrom(ServerId server, int64_t transaction, const TargetSet& targets) {
  pb::PartsRequest request;
  request.set_transaction(transaction);
  request.mutable_targets()->Assign(targets.begin(), targets.end());
  Peers::Session session(context_.peers, server);
  const auto ask = [&] {
    return session.Ask<pb::PartsPiece>("parts", request).transform_error([](Error error) {
      // Another node's disk may do better.
      if (error.code == Errc::kIo) error.code = Errc::kNotLeader;
      return error;
    });
  };
  pb::PartsPiece piece = TRY(ask());
  const TargetSet covered(std::from_range, piece.targets());
  if (covered.empty()) return false;

  PartWriter copy(disk_, PathOf(context_.store.storage().settings, transaction, ++last_copy_));
  const auto write = [&]() -> Status {
    for (; !piece.parts().empty(); piece = TRY(ask())) {
      TRY(context_.store.Admit(piece.ByteSizeLong()));
      for (const pb::Part& part : piece.parts()) TRY(copy.Add(ViewOf(part)));
    }
    TRY(copy.Finish(covered));
    return Add(transaction, copy.path());
  };
  const Status written = write();
  // If that fails too, Sweep() finds the file.
  if (!written) std::ignore = disk_.Remove(copy.path());
  return written.transform([] { return true; });
}

Error PartStore::GiveUpIfDamaged(int64_t transaction, const std::string& path, Error error) {
  if (error.code != Errc::kDamaged && error.code != Errc::kFileMissing) return error;
  const MutexLock lock(mutex_);
  if (files_.contains(transaction) &&
      std::erase_if(files_.at(transaction), [&](const Entry& one) { return one.path == path; }) > 0)
    spdlog::warn("{}", error.message);
  return {Errc::kNotLeader, std::move(error.message)};
}

Result<std::optional<PartStore::Opened>> PartStore::OpenAny(int64_t transaction,
                                                            TargetSet& wanted) {
  Entry chosen;
  if (const MutexLock lock(mutex_); files_.contains(transaction)) {
    for (const Entry& entry : files_.at(transaction)) {
      chosen.path = entry.path;
      std::ranges::set_intersection(entry.targets, wanted,
                                    std::inserter(chosen.targets, chosen.targets.end()));
      if (!chosen.targets.empty()) break;
    }
  }
  if (chosen.targets.empty()) return std::nullopt;
  for (const int32_t target : chosen.targets) wanted.erase(target);
  Result<PartReader> reader = PartReader::Open(disk_, chosen.path);
  if (!reader) return std::unexpected(GiveUpIfDamaged(transaction, chosen.path, reader.error()));
  return Opened{*std::move(reader), std::move(chosen)};
}

Result<std::optional<StagedPart>> PartStore::Next(int64_t transaction, Opened& file) {
  return file.reader.Next(&file.entry.targets).transform_error([&](const Error& error) {
    return GiveUpIfDamaged(transaction, file.entry.path, error);
  });
}

Status PartStore::Read(int64_t transaction, TargetSet targets, const PartWriter::Visitor& visit) {
  while (!targets.empty()) {
    std::optional<Opened> file = TRY(OpenAny(transaction, targets));
    if (!file)
      return Fail(Errc::kNotLeader, "server {} lacks parts of transaction {}",
                  context_.peers.self(), transaction);
    while (const std::optional<StagedPart> part = TRY(Next(transaction, *file))) TRY(visit(*part));
  }
  return {};
}

Status PartStore::AnswerStage(const pb::PartsRequest& request, Nothing& /*response*/,
                              Peers::Held& /*held*/) {
  const TargetSet targets(std::from_range, request.targets());
  TRY(Obtain(request.transaction(), targets, request.source()));
  if (!request.verify()) return {};
  return Read(request.transaction(), targets, [](const StagedPart&) { return Status(); });
}

// Each of a session's requests gets the next parts of one file.
Status PartStore::AnswerParts(const pb::PartsRequest& request, pb::PartsPiece& response,
                              Peers::Held& held) {
  if (!held) {
    TargetSet wanted(std::from_range, request.targets());
    std::optional<Opened> opened = TRY(OpenAny(request.transaction(), wanted));
    if (!opened) return {};
    response.mutable_targets()->Assign(opened->entry.targets.begin(), opened->entry.targets.end());
    held = std::make_shared<Opened>(*std::move(opened));
  }
  for (size_t bytes = 0; bytes < kPieceBytes;) {
    const auto part = TRY(Next(request.transaction(), *static_cast<Opened*>(held.get())));
    if (!part) break;
    Fill(*response.add_parts(), *part);
    bytes += part->batch.size();
  }
  return {};
}

Status PartStore::AnswerUsed(const Nothing& /*request*/, pb::Ids& response, Peers::Held& /*held*/) {
  const MutexLock lock(mutex_);
  response.mutable_ids()->Assign(used_.begin(), used_.end());
  return {};
}

std::vector<std::pair<int64_t, std::string>> PartStore::List() const {
  const MutexLock lock(mutex_);
  std::vector<std::pair<int64_t, std::string>> all;
  for (const auto& [transaction, entries] : files_) {
    for (const Entry& entry : entries) all.emplace_back(transaction, entry.path);
  }
  return all;
}

void PartStore::Remove(int64_t transaction) {
  MutexLock lock(mutex_);
  files_.erase(transaction);
  lock.Unlock();
  // Sweep() finds the copies, and whatever this leaves.
  std::ignore = disk_.Remove(PathOf(context_.store.storage().settings, transaction));
}

Status PartStore::Sweep(const NeedFinder& find_needed) {
  const std::vector<std::string> names = TRY(disk_.List(folder_));
  if (names.empty()) return {};
  std::set unused(std::from_range, names | std::views::transform(TransactionOfFile));
  for (const ServerId server : context_.peers.topology().Members()) {
    const auto used =
        TRY(Peers::Session(context_.peers, server).Ask<pb::Ids>("parts in use", Nothing()));
    for (const int64_t transaction : used.ids()) unused.erase(transaction);
    if (unused.empty()) return {};
  }
  const std::set<int64_t> needed = TRY(find_needed(unused));
  for (const std::string& name : names) {
    const int64_t transaction = TransactionOfFile(name);
    MutexLock lock(mutex_);
    if (!unused.contains(transaction) || needed.contains(transaction) ||
        used_.contains(transaction))
      continue;
    files_.erase(transaction);
    lock.Unlock();
    TRY(disk_.Remove(fmt::format("{}/{}", folder_, name)));
  }
  return {};
}

}  // namespace freshet::transaction
