#pragma once

#include <google/protobuf/message_lite.h>

#include <memory>
#include <span>
#include <stop_token>

#include "cluster/layout.h"
#include "log/batch_cursor.h"

namespace freshet::cluster {

// How this node proves itself to others.
struct Credentials {
  ServerId server = 0;
  std::string secret;
  bool encrypt = false;
  Millis timeout{};
};

// A connection between two nodes. Its calls block. Not thread-safe.
class Channel {
 public:
  virtual ~Channel() = default;

  [[nodiscard]] virtual ServerId peer() const = 0;
  Status Send(const google::protobuf::MessageLite& message,
              std::span<const LogSlice> following = {});
  // Waits until there is something to receive, and asks `go_on` now and then.
  Status Await(const std::function<Status()>& go_on);
  // Whether it has neither been sent anything nor closed, after waiting that long for either.
  [[nodiscard]] virtual bool IsQuiet(Millis wait) const = 0;
  Status Receive(google::protobuf::MessageLite& message);
  virtual Status Read(std::span<char> into) = 0;

 protected:
  static constexpr size_t kPieceBytes = 256 << 10;

  virtual Status Write(std::string_view bytes, bool more) = 0;
  virtual Status WriteSlice(const LogSlice& slice);

 private:
  std::string buffer_;
};

// How this node reaches the others. Thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;

  // `credentials` outlive the channel. Once stopped, all its calls fail.
  virtual Result<std::unique_ptr<Channel>> Connect(ServerId to, const Address& address,
                                                   const Credentials& credentials,
                                                   const std::stop_token& stop) = 0;
};

// A connection that another node has begun. It is called once, to greet that node, and gives a
// channel that waits for requests without limit.
using Incoming =
    std::function<Result<std::unique_ptr<Channel>>(const Credentials&, const std::stop_token&)>;

}  // namespace freshet::cluster
