#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/disk.h"
#include "log/batch_cursor.h"
#include "wire/frame.h"

namespace freshet {

// A reply frame, as pieces of memory and ranges of files.
class Reply {
 public:
  struct Piece {
    std::string bytes;
    std::shared_ptr<File> file;  // Set instead of `bytes`.
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  Reply() : pieces_{{std::string(ReplyHeader::kSize, '\0')}} {}
  explicit Reply(const google::protobuf::MessageLite& body);
  explicit Reply(const Error& error);

  void Append(std::string bytes);
  void Append(const LogSlice& slice);

  [[nodiscard]] bool failed() const { return kind_ == ReplyHeader::Kind::kError; }
  // Completes the header. Every piece then has `begin` and `end` around what is to be sent.
  std::vector<Piece> Finish(int32_t request_id) &&;

 private:
  ReplyHeader::Kind kind_ = ReplyHeader::Kind::kSuccess;
  std::vector<Piece> pieces_;
};

}  // namespace freshet
