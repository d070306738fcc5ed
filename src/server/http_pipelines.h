#pragma once

#include "cdc/pipelines.h"
#include "server/http_exchange.h"

namespace freshet {

// The routes below /v1/pipelines, for one request. The references outlive it.
class PipelineRoutes {
 public:
  PipelineRoutes(cdc::Pipelines& pipelines, const Identity& who, HttpExchange& exchange)
      : pipelines_(pipelines), who_(who), exchange_(exchange) {}

  Status List();
  Status Submit();
  // Replies with lines of JSON for as long as the pipeline runs, and stops it when the client goes.
  Status Run();
  Status Stop(const std::string& name) { return Reply(pipelines_.Stop(who_, name)); }
  Status Resume(const std::string& name) { return Reply(pipelines_.Resume(who_, name)); }
  Status Drop(const std::string& name, bool force);

 private:
  Result<cdc::Definition> ReadDefinition();
  Status Reply(const Result<cdc::Report>& report);

  cdc::Pipelines& pipelines_;
  const Identity& who_;
  HttpExchange& exchange_;
};

// A pipeline as those routes show it.
std::string PipelineJson(const cdc::Report& report);

}  // namespace freshet
