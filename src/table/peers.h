#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "base/result.h"

namespace freshet {

// The other nodes of a cluster, for the parts of a server that spread work over them. Thread-safe.
class Peers {
 public:
  using Handler = std::function<Result<std::string>(std::string_view, const std::stop_token&)>;
  // Once it is gone, its handler is no longer being called.
  using Serving = std::shared_ptr<const void>;

  virtual ~Peers() = default;

  // The server that is to run a job, or -1 if none can. For a moment two nodes may disagree, so a
  // job's effects must be fenced.
  [[nodiscard]] virtual int32_t OwnerOf(std::string_view job) const = 0;
  // Whether that is this one, and it holds a lease.
  [[nodiscard]] virtual bool Owns(std::string_view job) const = 0;
  [[nodiscard]] virtual bool IsMember(int32_t server) const = 0;

  // Answers the other nodes' requests under that name.
  virtual Serving Serve(const std::string& service, Handler handler) = 0;
  // Each side then has all of the shared store that the other had. It waits while the server is a
  // member, and is kNotLeader if that cannot be reached.
  virtual Result<std::string> Ask(int32_t server, std::string_view service,
                                  std::string_view request, const std::stop_token& stop) = 0;
  // The answers of those of the other members that give one within moments.
  virtual std::map<int32_t, std::string> AskOthers(std::string_view service,
                                                   std::string_view request) = 0;
};

}  // namespace freshet
