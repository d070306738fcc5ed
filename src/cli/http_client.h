#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/result.h"
#include "format/types.h"

namespace freshet {

class CurlHandle;

// How the commands reach a server.
struct ServerOptions {
  std::string server = "127.0.0.1:8030";
  std::string user;
  std::string password;
  std::string database;
  std::string ca_file;
};

// A command's connection to the server's HTTP port, with the session that its statements make.
class HttpClient {
 public:
  using Receiver = std::function<Status(std::string_view)>;

  explicit HttpClient(const ServerOptions& options);

  // Gives `receive` the result as it comes, in the media type `accept`. An interrupt asks the
  // server to cancel, and the error then says what has happened. A second one ends the wait.
  Status Run(std::string_view sql, const std::string& accept, const Receiver& receive);
  Status Send(const std::string& method, const std::string& path, std::string_view body,
              const Receiver& receive, const Properties& headers = {});
  // The same for a small reply, which it returns.
  Result<std::string> Ask(const std::string& method, const std::string& path,
                          std::string_view body = "", const Properties& headers = {});
  // The rows of a small result, as text.
  Result<std::vector<std::vector<std::string>>> Rows(std::string_view sql);
  // Returns the reply. `progress` is told how many bytes have been sent.
  Result<std::string> Put(const std::string& path, const Properties& headers,
                          const std::string& file,
                          const std::function<void(int64_t sent, int64_t size)>& progress);

 private:
  Status Perform(const std::string& path, const Properties& headers, const Receiver& receive,
                 const std::function<void(int64_t, int64_t)>& progress);

  // Called now and then while a statement runs. Returns whether to go on waiting for the reply.
  bool PassInterruptOn();

  // The statement that Run() is waiting for.
  struct Running {
    std::string id;
    bool interrupted = false;
    bool server_told = false;
  };

  std::optional<Running> running_;
  ServerOptions options_;
  std::shared_ptr<CurlHandle> curl_;
  std::string session_;
};

}  // namespace freshet
