#include "testing/sim_node.h"

#include <spdlog/spdlog.h>

#include "format/kv_batch.h"
#include "testing/matchers.h"

namespace freshet {

SimNode::SimNode(uint64_t seed) : disk(seed) {
  spdlog::set_level(spdlog::level::off);
  settings.data_dir = "/srv/data";
}

Status SimNode::Open() {
  node.reset();
  node = TRY(Node::Open(settings, disk, *env, clock));
  return node->Recover();
}

void SimNode::Reboot() {
  disk.HaltAfter(0);
  node.reset();
  disk.CutPower();
  Must(Open());
}

TableId SimNode::Create(const std::string& name, TableDescriptor descriptor) {
  Must(node->catalog().CreateTable({"fluss", name}, std::move(descriptor), IfExists::kFail));
  return Must(node->catalog().GetTable({"fluss", name}))->id;
}

std::shared_ptr<Bucket> SimNode::Find(const BucketId& id) { return Must(node->buckets().Find(id)); }

Status SimNode::Commit(std::shared_ptr<Bucket> bucket) {
  Status told = Fail(Errc::kIo, "the writer was told nothing");
  node->committer().AfterCommit({std::move(bucket)}, [&](const Status& status) { told = status; });
  node->committer().CommitGroup();
  return told;
}

std::vector<std::string> BatchesOf(Bucket& bucket) {
  std::vector<std::string> batches;
  const OffsetRange bounds = Must(bucket.Bounds());
  for (Offset next = bounds.begin; next < bounds.end;) {
    const LogSlice slice = Must(bucket.Read(next, 10'000));
    std::string bytes(slice.size(), '\0');
    Must(slice.file->Read(slice.extent.begin, bytes));
    for (std::string_view rest = bytes; !rest.empty();) {
      const BatchHeader header = Must(BatchHeader::Parse(rest));
      batches.emplace_back(rest.substr(0, header.size));
      rest = rest.substr(header.size);
      next = header.end();
    }
  }
  return batches;
}

std::map<std::string, std::string> RowsOf(Bucket& bucket) {
  std::map<std::string, std::string> rows;
  Must(bucket.Scan("", [&](std::string_view key, std::string_view value) {
    if (!rows.empty() && key <= rows.rbegin()->first) throw std::runtime_error("keys out of order");
    rows.emplace(key, RowOfValue(value));
    return true;
  }));
  return rows;
}

std::string RowOf(Bucket& bucket, std::string_view key) {
  std::string row;
  Must(bucket.Lookup({&key, 1}, [&](std::string_view value) {
    if (!value.empty()) row = RowOfValue(value);
    return Status{};
  }));
  return row;
}

}  // namespace freshet
