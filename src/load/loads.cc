#include "load/loads.h"

namespace freshet {

Loads::Loads(Sql& sql, std::string host)
    : sql_(sql),
      host_(std::move(host)),
      labels_(node()),
      error_logs_(node().storage()),
      memory_(node().storage().budget.loads()),
      jobs_(*this) {}

Result<std::unique_ptr<Loads>> Loads::Open(Sql& sql, std::string host) {
  std::unique_ptr<Loads> loads(new Loads(sql, std::move(host)));
  TRY(loads->jobs_.Recover());
  RegisterLoadStatements(*loads);
  return loads;
}

std::shared_ptr<MemoryCharge> Loads::Borrow() {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<MemoryCharge> charge = borrowed_.lock();
  if (!charge) borrowed_ = charge = node().Borrow(memory_.limit());
  return charge;
}

}  // namespace freshet
