#pragma once

#include <arrow/result.h>
#include <arrow/status.h>

#include "base/result.h"

// Arrow's results as Freshet's.
namespace freshet {

inline Status Checked(const arrow::Status& status) {
  if (status.ok()) return {};
  return Fail(status.IsIOError() ? Errc::kIo : Errc::kDamaged, "{}", status.message());
}

template <typename T>
Result<T> Checked(arrow::Result<T> result) {
  TRY(Checked(result.status()));
  return std::move(result).ValueUnsafe();
}

}  // namespace freshet
