#pragma once

#include <thread>

#include "cdc/definition.h"
#include "cdc/monitor.h"
#include "sql/sql.h"

namespace freshet::cdc {

// One pipeline, with its thread while it has one. Start() and Stop() are for one thread at a time,
// and the rest for any.
class Pipeline {
 public:
  // `sql` outlives it. `spec` is the definition's.
  Pipeline(Sql& sql, Definition definition, Spec spec);

  // It has no thread. `print` gets the lines of a values sink until Stop(). `finished` is called on
  // the thread, once a bounded pipeline is done.
  void Start(Printer print, std::function<Status()> finished);
  // What it has not committed is read again when it next starts.
  void Stop(bool wait = true);

  [[nodiscard]] const Definition& definition() const { return definition_; }
  [[nodiscard]] const Spec& spec() const { return spec_; }
  [[nodiscard]] Report report() const { return monitor_.Get(); }
  // It has no thread, and shows what another node says of it.
  void Adopt(Report told);
  void Notice(const std::string& text) { monitor_.Notice(text); }

 private:
  // Returns once it is stopped or done, or with what cannot pass.
  Status Run(const Printer& print, const std::stop_token& stop);

  Sql& sql_;
  const Definition definition_;
  const Spec spec_;
  Monitor monitor_;
  std::jthread thread_;
};

}  // namespace freshet::cdc
