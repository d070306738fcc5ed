#include "server/reply.h"

#include "fluss.pb.h"
#include "wire/error_code.h"

namespace freshet {

Reply::Reply(const google::protobuf::MessageLite& body) : Reply() {
  std::ignore = body.AppendPartialToString(&pieces_.back().bytes);
}

Reply::Reply(const Error& error) : Reply() {
  kind_ = ReplyHeader::Kind::kError;
  pb::ErrorResponse body;
  SetError(body, error);
  Append(body.SerializeAsString());
}

void Reply::Append(std::string bytes) {
  constexpr size_t kWorthCopying = 4096;
  Piece& last = pieces_.back();
  if (!last.file && bytes.size() <= kWorthCopying && last.bytes.size() <= kWorthCopying) {
    last.bytes.append(bytes);
  } else if (!bytes.empty()) {
    pieces_.push_back({std::move(bytes)});
  }
}

void Reply::Append(const LogSlice& slice) {
  if (slice.size() > 0) pieces_.push_back({{}, slice.file, slice.extent.begin, slice.extent.end});
}

std::vector<Reply::Piece> Reply::Finish(int32_t request_id) && {
  ReplyHeader header{.kind = kind_, .id = request_id};
  for (Piece& piece : pieces_) {
    if (!piece.file) piece.end = piece.bytes.size();
    header.frame_size += piece.end - piece.begin;
  }
  header.Write(pieces_.front().bytes.data());
  return std::move(pieces_);
}

}  // namespace freshet
