#include "cluster/remote/cluster_disk.h"

#include "base/units.h"
#include "cluster/remote/messages.h"

namespace freshet::cluster {
namespace {

// It is followed by the server, a slash and the file's name there.
constexpr std::string_view kRemotePrefix = "freshet-server:";
constexpr size_t kMaxPieceBytes = 4 << 20;

class RemoteFile final : public File {
 public:
  RemoteFile(Peers& peers, ServerId server, std::string name)
      : peers_(peers), server_(server), name_(std::move(name)) {}

  Result<size_t> Read(uint64_t position, std::span<char> into) override {
    size_t done = 0;
    while (done < into.size()) {
      const pb::FilePiece piece =
          TRY(Ask(position + done, std::min(into.size() - done, kMaxPieceBytes)));
      if (piece.content().empty()) break;
      done += piece.content().copy(&into[done], into.size() - done);
    }
    return done;
  }
  Result<uint64_t> Size() override { return TRY(Ask(0, 0)).file_size(); }

  Status Write(uint64_t /*position*/, std::initializer_list<std::string_view> /*pieces*/) override {
    return ReadOnly();
  }
  Status Truncate(uint64_t /*size*/) override { return ReadOnly(); }
  Status Sync() override { return ReadOnly(); }

 private:
  [[nodiscard]] Status ReadOnly() const {
    return Fail(Errc::kIo, "{} of server {} can only be read", name_, server_);
  }

  Result<pb::FilePiece> Ask(uint64_t position, size_t count) {
    pb::FileRequest request;
    request.set_name(name_);
    request.set_position(position);
    request.set_count(count);
    Result<pb::FilePiece> piece =
        Peers::Session(peers_, server_).Ask<pb::FilePiece>("file", request);
    if (!piece && piece.error().code == Errc::kNotLeader) piece.error().code = Errc::kBusy;
    return piece;
  }

  Peers& peers_;
  const ServerId server_;
  const std::string name_;
};

}  // namespace

Rowset ClusterDisk::Attach(ServerId server, RowsetMeta meta, Bucket::Hold hold) {
  const std::shared_ptr<RowsetFiles> files(
      new RowsetFiles(*this,
                      fmt::format("{}{}/{}/{}", kRemotePrefix, server, meta.bucket.owner, meta.id),
                      ParquetFormat()),
      [hold = std::move(hold)](const RowsetFiles* own) { delete own; });
  return {std::move(meta), files};
}

Result<std::shared_ptr<File>> ClusterDisk::Open(const std::string& path, OpenMode mode) {
  if (!path.starts_with(kRemotePrefix)) return inner().Open(path, mode);
  const size_t slash = path.find('/');
  const int64_t server = TRY(
      ParseInteger(path.substr(kRemotePrefix.size(), slash - kRemotePrefix.size()), 0, INT32_MAX));
  return std::make_shared<RemoteFile>(peers_, server, path.substr(slash + 1));
}

}  // namespace freshet::cluster
