#include "load/loads.h"

namespace freshet {

Loads::Loads(Sql& sql, std::string host)
    : sql_(sql),
      host_(std::move(host)),
      records_(backend().storage),
      labels_(backend(), records_),
      error_logs_(backend().storage),
      memory_(backend().storage.budget.loads()),
      jobs_(*this) {}

Result<std::unique_ptr<Loads>> Loads::Open(Sql& sql, std::string host) {
  std::unique_ptr<Loads> loads(new Loads(sql, std::move(host)));
  TRY(loads->records_.Load());
  TRY(loads->jobs_.Open());
  RegisterLoadStatements(*loads);
  return loads;
}

job::Memory::Grant Loads::Borrow() { return backend().supervisor.memory().TakeForLoads(); }

}  // namespace freshet
