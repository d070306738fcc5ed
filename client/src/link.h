#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "base/client_socket.h"
#include "fluss/configuration.hpp"
#include "protocol.h"

namespace freshet::client {

// One connection to one server, on which requests may overlap. It has no thread: its owner waits
// for it and then calls Pump(). Not thread-safe.
class Link {
 public:
  using Callback = std::move_only_function<void(Outcome<std::string>)>;

  // Connects and logs in.
  static Outcome<std::unique_ptr<Link>> Open(const Endpoint& server,
                                             const fluss::Configuration& config, Deadline deadline);

  // `done` is called once, by this call or by Pump(), unless the link is destroyed first. A request
  // that passes its deadline breaks the link, and that fails all of the others.
  void Send(Request request, Deadline deadline, Callback done);
  // Sends and receives what it can without waiting.
  void Pump();
  // Sends one request and waits for its reply.
  Outcome<std::string> Call(Request request, Deadline deadline);

  [[nodiscard]] bool broken() const { return socket_ == nullptr; }
  [[nodiscard]] size_t in_flight() const { return awaited_.size(); }

  // Waits until one of the links can be pumped, `also` can be read, or the time has come.
  static void Await(std::span<Link* const> links, Deadline until, int also = -1);

 private:
  struct Awaited {
    Deadline deadline;
    Callback done;
  };

  Link(std::unique_ptr<ClientSocket> socket, Endpoint server)
      : socket_(std::move(socket)), server_(std::move(server)) {}
  Done Flush();
  Done Receive();
  [[nodiscard]] std::unexpected<Fault> Lost(std::string_view why) const;

  std::unique_ptr<ClientSocket> socket_;
  Endpoint server_;
  std::unordered_map<ApiKey, int16_t> versions_ = {{ApiKey::kApiVersions, 0}};
  uint32_t next_id_ = 0;
  std::map<int32_t, Awaited> awaited_;

  std::deque<std::string> unsent_;
  size_t sent_ = 0;  // Of the first of those.
  std::optional<ReplyHeader> header_;
  std::string incoming_;  // A header, or the body that follows `header_`.
  size_t received_ = 0;
};

}  // namespace freshet::client
