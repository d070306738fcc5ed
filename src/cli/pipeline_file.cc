#include "cli/pipeline_file.h"

#include <filesystem>

#include "base/listener_settings.h"
#include "base/settings_file.h"
#include "base/units.h"
#include "cli/rpc_client.h"

namespace freshet {

Result<PipelineFile> PipelineFile::Read(const std::string& path) {
  PipelineFile file;
  file.definition.name = std::filesystem::path(path).stem();
  file.definition.file = TRY(ReadSmallFile(path, cdc::kMaxFileBytes));
  Result<cdc::Spec> spec = cdc::Spec::Parse(
      file.definition.file, [&](const std::string& name) -> std::optional<std::string> {
        const char* value = std::getenv(name.c_str());
        if (value == nullptr) return std::nullopt;
        return file.definition.variables[name] = value;
      });
  if (!spec) return Fail(spec.error().code, "{}, {}", path, spec.error().message);
  file.spec = *std::move(spec);
  return file;
}

Result<ServerOptions> PipelineFile::FindServer(const PipelineOptions& options) const {
  ServerOptions server = options.server;
  if (server.user.empty()) {
    server.user = spec.sink.Text("properties.client.security.sasl.username");
    server.password = spec.sink.Text("properties.client.security.sasl.password");
  }
  if (options.server_given || !spec.sink.Has("bootstrap.servers")) return server;
  RpcClient::Options rpc{
      .name = "freshet-pipeline", .user = server.user, .password = server.password};
  for (const std::string& address : SplitList(spec.sink.Text("bootstrap.servers")))
    rpc.addresses.push_back(TRY(spec.sink.At("bootstrap.servers", ParseAddress(address))));
  const Result<std::string> http = RpcClient(rpc).FindHttpListener();
  if (!http)
    return spec.sink.Refuse(
        "bootstrap.servers",
        http.error().message + "; start `freshet server`, or name its HTTP port with --server");
  server.server = *http;
  return server;
}

}  // namespace freshet
