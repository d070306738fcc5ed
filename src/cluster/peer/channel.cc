#include "cluster/peer/channel.h"

#include "base/bytes.h"

namespace freshet::cluster {
namespace {

constexpr uint32_t kMaxMessageBytes = 1 << 30;

}  // namespace

Status Channel::WriteSlice(const LogSlice& slice) {
  for (uint64_t at = slice.extent.begin; at < slice.extent.end; at += buffer_.size()) {
    buffer_.resize(std::min(slice.extent.end - at, kPieceBytes));
    if (TRY(slice.file->Read(at, buffer_)) < buffer_.size())
      return Fail(Errc::kBusy, "the log has been cut meanwhile");
    TRY(Write(buffer_, true));
  }
  return {};
}

Status Channel::Send(const google::protobuf::MessageLite& message,
                     std::span<const LogSlice> following) {
  buffer_.clear();
  Put<uint32_t>(buffer_, message.ByteSizeLong());
  if (!message.AppendToString(&buffer_)) return Fail(Errc::kTooLarge, "a message is too large");
  TRY(Write(buffer_, !following.empty()));
  if (buffer_.capacity() > kPieceBytes * 2) std::string().swap(buffer_);
  for (const LogSlice& slice : following) TRY(WriteSlice(slice));
  return {};
}

Status Channel::Await(const std::function<Status()>& go_on) {
  while (IsQuiet(Millis(100))) TRY(go_on());
  return {};
}

Status Channel::Receive(google::protobuf::MessageLite& message) {
  std::array<char, sizeof(uint32_t)> prefix{};
  TRY(Read(prefix));
  const auto size = Load<uint32_t>(prefix.data());
  if (size > kMaxMessageBytes) return Fail(Errc::kTooLarge, "a message has {} bytes", size);
  buffer_.clear();
  TRY(Read({Extend(buffer_, size), size}));
  const bool parsed = message.ParseFromString(buffer_);
  if (buffer_.capacity() > kPieceBytes * 2) std::string().swap(buffer_);
  if (parsed) return {};
  return Fail(Errc::kMalformed, "a message is malformed");
}

}  // namespace freshet::cluster
