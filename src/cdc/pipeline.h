#pragma once

#include "cdc/definition.h"
#include "cdc/run/phases.h"
#include "job/roster.h"
#include "sql/sql.h"

namespace freshet::cdc {

// A pipeline, as the job of one version of its definition. Thread-safe.
class Pipeline final : public job::Job {
 public:
  // The references outlive it. `spec` is the definition's. It keeps the figures of `previous`, if
  // that is the same pipeline and has only been stopped or resumed.
  Pipeline(Sql& sql, job::StoredJobs& stored, Definition definition, Spec spec,
           const Pipeline* previous);

  [[nodiscard]] const Definition& definition() const { return definition_; }
  [[nodiscard]] const Spec& spec() const { return spec_; }
  // Has a values sink give its lines to `print`, and not to the server's output. Call it before the
  // pipeline runs.
  void PrintTo(Printer print) { print_ = std::move(print); }

  // What it has not committed when it is stopped is read again when it next starts.
  Result<job::Next> Run(const job::Attempt& attempt) override;
  std::string Figures() override { return monitor_->Get().Encode(); }

 private:
  Sql& sql_;
  job::StoredJobs& stored_;
  const Definition definition_;
  const Spec spec_;
  std::shared_ptr<Monitor> monitor_;
  Printer print_;
  Following following_;  // Only Run() uses it.
};

// How a pipeline is doing.
struct Report {
  // From what a roster says of a pipeline.
  static Report Of(const job::Roster::Report& told);

  [[nodiscard]] bool active() const { return state <= State::kRetrying; }
  [[nodiscard]] bool failing() const {
    return state == State::kRetrying || state == State::kFailed;
  }
  [[nodiscard]] std::string error() const { return status.error.value_or({}).message; }

  std::shared_ptr<Pipeline> pipeline;
  State state = State::kStopped;
  job::JobStatus status;
  Figures figures;
};

// Accepts a stored definition that differs from `read` in no more than its desired state.
job::StoredJobs::WasRead ExpectingPipeline(const Definition& read);

}  // namespace freshet::cdc
