#pragma once

#include <google/protobuf/message_lite.h>
#include <openssl/types.h>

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

// A connection between two nodes, by way of the RPC port. Its calls block. Not thread-safe.
//
// Both sides prove that they have the cluster's secret in a TLS handshake, with that as its
// pre-shared key. Unless either wants encryption they then go on without TLS, which lets the kernel
// send the log's files by itself.
class Channel {
 public:
  // `credentials` outlive it. Once stopped, all its calls fail.
  static Result<std::unique_ptr<Channel>> Connect(ServerId to, const Address& address,
                                                  const Credentials& credentials,
                                                  const std::stop_token& stop);
  // Takes over a socket whose first request has asked for this. It waits for requests without
  // limit.
  static Result<std::unique_ptr<Channel>> Accept(int socket, const Credentials& credentials,
                                                 const std::stop_token& stop);
  ~Channel();

  [[nodiscard]] ServerId peer() const { return peer_; }
  Status Send(const google::protobuf::MessageLite& message,
              std::span<const LogSlice> following = {});
  // Waits until there is something to receive, and asks `go_on` now and then.
  Status Await(const std::function<Status()>& go_on);
  // Whether it has neither been sent anything nor closed.
  [[nodiscard]] bool IsQuiet(Millis wait = {}) const;
  Status Receive(google::protobuf::MessageLite& message);
  Status Read(std::span<char> into);

 private:
  Channel(int socket, const std::stop_token& stop);

  void SetTimeout(int option, Millis timeout) const;
  Status Greet(const Credentials& credentials, bool connecting);
  Status Write(std::string_view bytes, bool more);
  Status Write(const LogSlice& slice);

  const int socket_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  std::shared_ptr<SSL> tls_;
  ServerId peer_ = kNobody;
  std::string buffer_;
};

}  // namespace freshet::cluster
